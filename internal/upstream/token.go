package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"relay/internal/config"
	"relay/internal/upstream/http1"
)

// After a failed request for a token, attempts fail with its error for a pause,
// which doubles with each failure in a row. Providers lock a client that keeps
// sending a wrong secret, so a refusal starts with a longer one.
const (
	pauseAfterOutage  = 250 * time.Millisecond // but none after the first
	pauseAfterRefusal = 4 * time.Second
	maxTokenPause     = 30 * time.Second
)

// tokens caches a route's OAuth 2 token. The library's own cache can be
// neither cancelled per call nor told that its token was refused.
type tokens struct {
	grant   *clientcredentials.Config
	client  *http.Client
	current atomic.Pointer[oauth2.Token]

	fetching chan struct{} // a lock whose waiters can give up; it guards all below
	failure  error         // of the last request, or nil
	pause    time.Duration
	failedAt time.Time
}

func newTokens(o *config.OAuth2, via *http1.Transport) *tokens {
	grant := &clientcredentials.Config{
		TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range o.Params {
		grant.EndpointParams.Set(name, value)
	}
	transport := &http.Transport{
		Proxy:              func(r *http.Request) (*url.URL, error) { return via.Proxy(r.URL) },
		ProxyConnectHeader: http.Header{"User-Agent": {via.UserAgent}},
		TLSClientConfig:    via.TLS.Clone(),
		DisableKeepAlives:  true,
	}
	return &tokens{
		grant: grant,
		client: &http.Client{
			Transport:     tokenTransport{transport, via.UserAgent},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		fetching: make(chan struct{}, 1),
	}
}

// tokenTransport sends a request for a token as relay sends its other requests.
type tokenTransport struct {
	*http.Transport
	userAgent string
}

func (t tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.RawQuery = escapeInvalid(req.URL.RawQuery)
	req.Header.Set("User-Agent", t.userAgent)
	return t.Transport.RoundTrip(req)
}

// cached returns the token if it is still good, or nil.
func (t *tokens) cached() *oauth2.Token {
	if token := t.current.Load(); token.Valid() {
		return token
	}
	return nil
}

// fetch gets a token. Attempts that need one at the same time share it.
func (t *tokens) fetch(ctx context.Context) (*oauth2.Token, error) {
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := t.cached(); token != nil {
		return token, nil
	}
	if time.Since(t.failedAt) < t.pause {
		return nil, fmt.Errorf("%s (relay asks again %v after that failure)", t.failure.Error(), t.pause)
	}
	token, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if err == nil && !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		err = errors.New("the token holds a control character")
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled) && err != nil:
		return nil, ctx.Err()
	case isShortage(err): // the provider has not failed, so it needs no pause
		return nil, withoutTokenSecrets(err)
	case err != nil:
		t.noteFailure(err)
		return nil, t.failure
	}
	t.failure, t.pause = nil, 0
	t.current.Store(token)
	return token, nil
}

func (t *tokens) noteFailure(err error) {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response.StatusCode < http.StatusInternalServerError {
		t.pause = max(2*t.pause, pauseAfterRefusal)
	} else if t.failure != nil {
		t.pause = max(2*t.pause, pauseAfterOutage)
	}
	t.failure, t.failedAt, t.pause = withoutTokenSecrets(err), time.Now(), min(t.pause, maxTokenPause)
}

// withoutTokenSecrets drops the token endpoint's URL and reply from err.
func withoutTokenSecrets(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("the token endpoint answered %d with the error %.64q; check the route's oauth2 table",
			refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
