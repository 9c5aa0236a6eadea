package admin

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
)

func intoHeaders(edit *job.Edit) fieldReader {
	return func(_ string, value json.RawMessage) error { return decodeHeaders(value, edit) }
}

// decodeHeaders reads the headers of an edit. A value is a string or a list of them.
func decodeHeaders(value json.RawMessage, edit *job.Edit) error {
	const maxHeaderBytes = 32 << 10 // as at intake
	if len(value) > maxHeaderBytes {
		return invalid("headers must be at most %d bytes", maxHeaderBytes)
	}
	edit.Headers, edit.Repeated = map[string]string{}, map[string][]string{}
	seen := map[string]bool{}
	err := eachField("headers", value, func(name string, value json.RawMessage) error {
		var one string
		var several []string
		switch {
		case seen[strings.ToLower(name)]:
			return invalid("headers: %.80q is given twice; for a repeated header, give a list of its values", name)
		case string(value) == "null":
			return invalid(`headers: %.80q is null; give it a value, or "" to delete it`, name)
		case json.Unmarshal(value, &one) == nil:
			edit.Headers[name] = one
		case json.Unmarshal(value, &several) == nil && len(several) > 0 && !slices.Contains(several, ""):
			edit.Repeated[name] = several
		default:
			return invalid("headers: %.80q must be a string, or a list of strings that are not empty", name)
		}
		seen[strings.ToLower(name)] = true
		return nil
	})
	if err != nil {
		return err
	}
	if err := edit.Validate(); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// checkEdit refuses an edit that would not reach j's upstream as the operator wrote it.
func (a *Admin) checkEdit(edit job.Edit, j *job.Job) error {
	headers := edit.ChangedHeaders(j)
	if j.Verified && (len(headers) > 0 || edit.ChangesBody(j)) {
		return refuse(fasthttp.StatusConflict, "not_editable",
			"job %s is a vendor's verified event, which relay signs again as the vendor's own; it can be replayed, but not edited", j.ID)
	}
	if err := edit.CheckMasks(j); err != nil {
		return invalid("%v", err)
	}
	route := a.opts.Routes.Route(j.Route)
	if route == nil {
		return nil
	}
	for _, name := range headers {
		if setting := settingFor(route.Route, name); setting != "" {
			return invalid("headers: %s comes from routes.%s.%s at each attempt, so the edit would have no effect; change that setting, reload, and replay without it",
				name, j.Route, setting)
		}
		if route.Endpoints != nil {
			if err := a.checkEndpointHeader(j, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// settingFor names the key of the route's configuration that decides a header, if one does.
func settingFor(route *config.Route, header string) string {
	isAuthorization := isAnyOf(header, fasthttp.HeaderAuthorization)
	switch {
	case isAuthorization && route.OAuth2 != nil:
		return "oauth2"
	case len(route.SigningKeys) > 0 && isAnyOf(header, "webhook-id", "webhook-timestamp", "webhook-signature"):
		return "signing_secret"
	case hasHeader(route.Headers, header):
		return "headers"
	case isAuthorization && route.URL != nil && route.URL.User != nil:
		return "url"
	}
	return ""
}

func (a *Admin) checkEndpointHeader(j *job.Job, name string) error {
	if !isAnyOf(name, fasthttp.HeaderContentType, fasthttp.HeaderContentEncoding) {
		return invalid("headers: %s would not be sent: of a job's headers, only Content-Type and Content-Encoding reach an endpoint; set it in the endpoint's headers", name)
	}
	if e := a.opts.Endpoints.Of(j); e != nil && hasHeader(e.Target().Headers, name) {
		return invalid("headers: %s comes from the headers of the endpoint %q at each attempt, so the edit would have no effect; change it there", name, j.Endpoint)
	}
	return nil
}

func hasHeader(headers map[string]string, name string) bool {
	for own := range headers {
		if strings.EqualFold(own, name) {
			return true
		}
	}
	return false
}

func isAnyOf(header string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, header) })
}
