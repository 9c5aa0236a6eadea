package netguard

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

// These tests call the pure function only. None opens a connection.

func TestOnlyPublicUnicastAddressesPass(t *testing.T) {
	for text := range strings.FieldsSeq(`
		0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.100.100.200 100.127.255.255 127.0.0.1 127.255.255.254
		168.63.129.16 169.254.0.0 169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1
		198.18.0.0 198.19.255.255 198.51.100.7 203.0.113.7 224.0.0.1 239.255.255.255 240.0.0.1 255.255.255.255
		:: ::1 ::127.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:169.254.169.254 ::ffff:0:10.0.0.1
		64:ff9b::7f00:1 64:ff9b::169.254.169.254 64:ff9b:1::1 100::1 1fff:ffff::1 2001::1 2001:1ff::1 2001:db8::1 2002:7f00:1::
		3fff::1 4000::1 5f00::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 2002:a00:1::1%eth0 fec0::1 ff02::1`) {
		if err := Check(netip.MustParseAddr(text), nil); !errors.Is(err, ErrForbidden) || !strings.HasPrefix(err.Error(), "forbidden_address") {
			t.Errorf("%s gives %v", text, err)
		}
	}
	for text := range strings.FieldsSeq(`
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.15 168.63.129.17
		169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0
		223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2001:200::1 2003::1 2600::1 2a00::1`) {
		if err := Check(netip.MustParseAddr(text), nil); err != nil {
			t.Errorf("%s gives %v", text, err)
		}
	}
	if Check(netip.Addr{}, []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}) == nil {
		t.Error("the zero address passes")
	}
}

func TestAllowedNetworksPassAndNothingBeside(t *testing.T) {
	allow := []netip.Prefix{netip.MustParsePrefix("10.8.0.0/16"), netip.MustParsePrefix("fd00:1::/32"), netip.MustParsePrefix("64:ff9b::/96")}
	for text, want := range map[string]bool{
		"10.8.0.0": true, "10.8.255.255": true, "::ffff:10.8.1.1": true, "fd00:1::5": true, "11.0.0.1": true,
		"10.7.255.255": false, "10.9.0.0": false, "fd00:2::5": false, "64:ff9b::10.8.0.1": true, "64:ff9b::10.0.0.1": false, "127.0.0.1": false,
	} {
		if err := Check(netip.MustParseAddr(text), allow); (err == nil) != want {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
