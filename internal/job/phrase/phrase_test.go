package phrase

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	brrr "github.com/molecule-man/go-brrr"
)

func TestAPhraseIsFoundAsAPersonWouldReadIt(t *testing.T) {
	t.Parallel()
	for phrase, texts := range map[string][]string{
		"Ana@Example.com": {
			"to=ana%40example.com", `ana\u0040example.com`, `"{\"to\":\"ana\\u0040example.com\"}"`, "ana%2540example%252Ecom", "%41NA%40example.com",
			"ana&#64;example.com", "ana&#x40;example.com", "ana&commat;example&period;com", `ana\u0026#64;example.com`, "ana%5Cu0040example.com",
			`100% \q &c; ana%40example.com`,
		},
		"Ren\u00e9e":       {"RENE\u0301E", "rene%CC%81e"},
		"Ame\u0301lie":     {"Am\u00e9lie"},
		"οδος":             {"ΟΔΟΣ"},
		"a+b@example.com":  {"a%2Bb%40example.com", `a+b\u0040example.com`},
		"Zoë O'Neil":       {"Zo%C3%AB+O%27Neil", "ZO%CB%20O'NEIL", `zo\u00CB o\u0027neil`, "Zo&euml; O&#39;Neil"},
		"https://a.io/x":   {`https:\/\/a.io\/x`, `https:\\\/\\\/a.io\\\/x`},
		"hi 😀":             {`hi \ud83d\ude00`, `hi \\uD83D\\uDE00`},
		"50%25 off":        {"50%25 off", "50%2525+off"},
		`corp\nancy`:       {`corp\nancy`, `"corp\\nancy"`},
		"x@y.z&copy=1;":    {"x%40y.z&copy=1;"},
		"first\nsecond é!": {`first\nsecond \u00e9!`},
	} {
		for _, text := range texts {
			if !New(phrase).InAny(text) {
				t.Errorf("%q is not found in %q", phrase, text)
			}
		}
	}
	for phrase, text := range map[string]string{"a+b@x": "a b@x", "ana@x": "ana%41x", "+4930": "call 4930", "a@": `a%4`, "😀": `\ud83d`} {
		if New(phrase).InAny(text) {
			t.Errorf("%q is found in %q", phrase, text)
		}
	}
}

func TestEveryByteIsLoweredAsUnicodeSays(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"", "1234567", "É"} {
		for b := range 256 {
			got := appendLower(nil, []byte(prefix+string([]byte{byte(b)})+"ZZZZZZZZ"))
			if want := strings.ToLower(prefix + string(rune(b)) + "ZZZZZZZZ"); string(got) != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
}

func TestAPhraseIsFoundAcrossTwoWindows(t *testing.T) {
	t.Parallel()
	escaped := url.QueryEscape(`\u00e9\u0040\u00e9`)
	for before := windowBytes - len(escaped); before <= windowBytes; before++ {
		if !New("é@é").InAny(strings.Repeat(".", before) + escaped + "...") {
			t.Fatalf("it is not found after %d bytes", before)
		}
	}
}

func pack(t *testing.T, coding string, text []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	var err error
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&packed)
	case "zlib":
		w = zlib.NewWriter(&packed)
	case "flate":
		w, err = flate.NewWriter(&packed, flate.BestSpeed)
	case "br":
		w, err = brrr.NewWriter(&packed, 4)
	case "zstd":
		w, err = zstd.NewWriter(&packed, zstd.WithWindowSize(1<<20))
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Write(text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestAPhraseIsFoundInsideAPackedBody(t *testing.T) {
	t.Parallel()
	text := []byte(strings.Repeat("ana example.com ", 50) + "to=ana%40example.com" + strings.Repeat(" example.com", 50))
	part := func(boundary, header, content string) []byte {
		return []byte("--" + boundary + "\r\n" + header + "\r\n\r\n" + content + "\r\n--" + boundary + "--\r\n")
	}
	const parts = "multipart/mixed; boundary=b"
	inBase64 := part("c", "Content-Transfer-Encoding: BASE64", base64.StdEncoding.EncodeToString(text))
	gzipped := pack(t, "gzip", text)
	for name, c := range map[string]struct {
		Format
		body []byte
	}{
		"gzip":             {Format{Encoding: "GZip"}, gzipped},
		"cut off":          {Format{Encoding: "gzip"}, gzipped[:len(gzipped)-6]},
		"deflate":          {Format{Encoding: "deflate"}, pack(t, "zlib", text)},
		"bare deflate":     {Format{Encoding: "deflate"}, pack(t, "flate", text)},
		"br":               {Format{Encoding: "br"}, pack(t, "br", text)},
		"zstd":             {Format{Encoding: "zstd"}, pack(t, "zstd", text)},
		"twice":            {Format{Encoding: "gzip, br"}, pack(t, "br", gzipped)},
		"mislabelled":      {Format{Type: parts, Encoding: "br"}, text},
		"quoted-printable": {Format{Type: parts}, part("b", "Content-Transfer-Encoding: quoted-printable", "ana=40exam=\r\nple.com")},
		"all at once":      {Format{Type: parts, Encoding: "gzip"}, pack(t, "gzip", part("b", "Content-Type: multipart/mixed; boundary=c", string(inBase64)))},
	} {
		for phrase, want := range map[string]bool{"ana@example.com": true, "bob@example.com": false} {
			if got, err := New(phrase).InBody(c.Format, bytes.NewReader(c.body), int64(len(c.body))); got != want || err != nil {
				t.Errorf("%s: %s: got %v, %v", name, phrase, got, err)
			}
		}
	}
}

func TestABombIsUnpackedOnlyInProportionToItsSize(t *testing.T) {
	t.Parallel()
	bomb := pack(t, "br", []byte("first"+strings.Repeat("\x00", 4*minUnpackedBytes)+"last"))
	for phrase, want := range map[string]bool{"first\x00\x00": true, "\x00\x00last": false} {
		if got, err := New(phrase).InBody(Format{Encoding: "br"}, bytes.NewReader(bomb), int64(len(bomb))); got != want || err != nil {
			t.Errorf("%q in %d bytes: got %v, %v", phrase, len(bomb), got, err)
		}
	}
}

func TestABodyThatCannotBeReadIsAnErrorAndNotAMiss(t *testing.T) {
	t.Parallel()
	failure := errors.New("the disk failed")
	body := io.MultiReader(bytes.NewReader(pack(t, "gzip", []byte("some text"))[:12]), iotest.ErrReader(failure))
	if _, err := New("ana").InBody(Format{Encoding: "gzip"}, body, 100); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
