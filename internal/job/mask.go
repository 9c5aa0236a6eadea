package job

import (
	"net/textproto"
	"slices"
	"strings"
)

// Masked stands for a secret wherever people can read.
const Masked = "***"

// IsSecretHeader reports whether a field's name suggests a credential.
func IsSecretHeader(name string) bool {
	name = strings.ToLower(name)
	if name == "idempotency-key" {
		return false
	}
	hints := []string{"auth", "cookie", "credential", "hmac", "jwt", "key", "pass", "secret", "session", "sig", "token", "bearer", "pwd", "csrf", "xsrf", "otp"}
	return slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(name, hint) })
}

// MaskPath hides every value in the query of path. A parameter without "="
// may be a bare token, so it is hidden whole.
func MaskPath(path string) string {
	path, query, found := strings.Cut(path, "?")
	if !found {
		return path
	}
	params := strings.Split(query, "&")
	for i, param := range params {
		if name, value, _ := strings.Cut(param, "="); strings.Trim(value, "=") != "" {
			params[i] = name + "=" + Masked
		} else if param != "" {
			params[i] = Masked
		}
	}
	return path + "?" + strings.Join(params, "&")
}

// Masked returns the fields for display: canonical names, repeated fields
// joined, credentials hidden.
func (h Header) Masked() map[string]string {
	shown := map[string]string{}
	for rawName, rawValue := range h.All() {
		name, value := textproto.CanonicalMIMEHeaderKey(string(rawName)), string(rawValue)
		if name == "Referer" {
			value = MaskPath(value)
		}
		if IsSecretHeader(name) {
			value = Masked
		} else if before, repeated := shown[name]; repeated {
			value = before + ", " + value
		}
		shown[name] = value
	}
	return shown
}
