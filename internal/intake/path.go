package intake

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
)

var jobMethods = []string{fasthttp.MethodPost, fasthttp.MethodPut, fasthttp.MethodPatch, fasthttp.MethodDelete}

var notASCII = regexp.MustCompile(`[^[:ascii:]]+`)

// IsJobMethod reports whether a job may have this method.
func IsJobMethod(method string) bool { return slices.Contains(jobMethods, method) }

// CheckPath faults the "/rest?query" of an HTTP request if it could lead outside its route's url.
func CheckPath(path string) error {
	if !isBelowRoute(path) {
		return invalidPath(`the path has a "." or ".." segment, which could lead outside the route's url; send the resolved path`)
	}
	return nil
}

// setUnparsedTarget gives the job a method and a path that no HTTP parser has checked.
// Like an HTTP client, it puts the method in capitals and percent-encodes what is not ASCII.
func (d *Draft) setUnparsedTarget(method, path string) error {
	known := slices.IndexFunc(jobMethods, func(known string) bool { return is([]byte(method), known) })
	switch {
	case known < 0:
		return invalidRequest("the method must be POST, PUT, PATCH or DELETE, not %.20q", method)
	case path != "" && path[0] != '/' && path[0] != '?':
		return invalidPath("the path must start with / or ?, since it is added to the route's url")
	case strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		return invalidPath("the path holds a space or a control character; percent-encode it, a space as %20")
	}
	if strings.ContainsFunc(path, func(r rune) bool { return r >= utf8.RuneSelf }) {
		path = notASCII.ReplaceAllStringFunc(path, url.PathEscape)
	}
	if len(path) > httpd.MaxHeaderBytes {
		return invalidPath(fmt.Sprintf("the path is longer than %d KiB; move data into the body", httpd.MaxHeaderBytes>>10))
	}
	if err := CheckPath(path); err != nil {
		return err
	}
	d.job.Method, d.job.Path = jobMethods[known], path
	return nil
}

func invalidPath(message string) error {
	return httpd.NewError(fasthttp.StatusBadRequest, "invalid_path", message)
}

func invalidRequest(format string, args ...any) error {
	return httpd.NewError(fasthttp.StatusBadRequest, "invalid_request", fmt.Sprintf(format, args...))
}

// isBelowRoute reports whether "/rest?query" stays under the route's url, which
// it might not with a "." or ".." segment. It decodes only the escapes that
// could make one, so that a stray % elsewhere passes unchanged. Many servers
// take a backslash for a slash, and end the path at a #.
func isBelowRoute(rest string) bool {
	if rest != "" && rest[0] != '/' && rest[0] != '?' {
		return false // as in "OPTIONS *"
	}
	path, _, _ := strings.Cut(rest, "?")
	dots, other := 0, false // in the segment so far
	for i := 0; i <= len(path); i++ {
		b := byte('/')
		if i < len(path) {
			b = path[i]
		}
		if b == '%' && i+2 < len(path) {
			switch path[i+1 : i+3] {
			case "2e", "2E":
				b, i = '.', i+2
			case "2f", "2F", "5c", "5C":
				b, i = '/', i+2
			}
		}
		switch b {
		case '/', '\\', '#':
			if !other && (dots == 1 || dots == 2) {
				return false
			}
			dots, other = 0, false
		case '.':
			dots++
		default:
			other = true
		}
	}
	return true
}
