package rawio

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

type end struct {
	io.ReadWriter
	conn *net.TCPConn
}

func pair(t *testing.T) (ends [2]end) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	dialled, dialErr := net.Dial("tcp", ln.Addr().String())
	accepted, acceptErr := ln.Accept()
	if err := errors.Join(dialErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	for i, c := range []net.Conn{dialled, accepted} {
		t.Cleanup(func() { c.Close() })
		raw, _ := c.(*net.TCPConn).SyscallConn()
		ends[i] = end{New(c, raw), c.(*net.TCPConn)}
	}
	return ends
}

func TestBytesArriveWholeThroughFullBuffers(t *testing.T) {
	ends, sent := pair(t), make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer ends[0].conn.Close()
		for rest, rng := sent, rand.New(rand.NewPCG(1, 0)); len(rest) > 0; {
			n, err := ends[0].Write(rest[:min(len(rest), rng.IntN(50_000))])
			if rest = rest[n:]; err != nil {
				return
			}
		}
	}()
	var got bytes.Buffer
	if _, err := io.CopyBuffer(struct{ io.Writer }{&got}, ends[1], make([]byte, 1000)); err != nil || !bytes.Equal(got.Bytes(), sent) {
		t.Fatalf("got %d of %d bytes: %v", got.Len(), len(sent), err)
	}
}

func TestDeadlinesAndCloseEndAWait(t *testing.T) {
	e := pair(t)[0]
	_ = e.conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := e.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("past the deadline: %v", err)
	}
	_ = e.conn.SetReadDeadline(time.Time{})
	time.AfterFunc(time.Millisecond, func() { e.conn.Close() })
	if _, err := e.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("after Close: %v", err)
	}
}
