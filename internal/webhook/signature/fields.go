package signature

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"

	"github.com/tidwall/gjson"

	"relay/internal/job"
)

// Encoding is how a MAC is written in a header.
type Encoding string

const (
	Hex    Encoding = "hex"
	Base64 Encoding = "base64"
)

func (e Encoding) encode(mac []byte) string {
	if e == Base64 {
		return base64.StdEncoding.EncodeToString(mac)
	}
	return hex.EncodeToString(mac)
}

// separators may stand between the items of a signature's header.
const separators = ",; \t"

// macs returns each MAC that follows prefix in the fields of this name. While a
// vendor changes its secret, it lists one for each, or repeats the field.
func (e Encoding) macs(h job.Header, name, prefix string) (macs [][]byte) {
	for field, rest := range h.All() {
		if !bytes.EqualFold(field, []byte(name)) {
			continue
		}
		for len(rest) > 0 {
			// The prefix is cut first, since it may hold a separator: "v1," or "HMAC ".
			text, hasPrefix := bytes.CutPrefix(bytes.TrimLeft(rest, separators), []byte(prefix))
			text, rest = cutItem(text)
			if !hasPrefix {
				continue
			}
			if mac, ok := e.decode(text); ok {
				macs = append(macs, mac)
			}
		}
	}
	return macs
}

// cutItem splits a list after its first item.
func cutItem(list []byte) (item, rest []byte) {
	if i := bytes.IndexAny(list, separators); i >= 0 {
		return list[:i], list[i+1:]
	}
	return list, nil
}

func (e Encoding) decode(text []byte) (mac []byte, ok bool) {
	decode := hex.AppendDecode
	if e == Base64 {
		decode, text = base64.RawStdEncoding.AppendDecode, bytes.TrimRight(text, "=")
	}
	mac, err := decode(nil, text)
	return mac, err == nil && len(mac) == sha256.Size
}

func add(h job.Header, name, value string) job.Header { return h.Add([]byte(name), []byte(value)) }

// jsonField returns the string or number at a dotted path in a JSON object, or "".
// It reads no further than the field, which vendors put near the start.
func jsonField(body []byte, path string) string {
	body = bytes.TrimLeft(body, "\uFEFF \t\r\n")
	if !bytes.HasPrefix(body, []byte("{")) {
		return ""
	}
	switch value := gjson.GetBytes(body, path); value.Type {
	case gjson.String:
		return value.Str
	case gjson.Number:
		return value.Raw
	default:
		return ""
	}
}
