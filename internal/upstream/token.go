package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"relay/internal/config"
)

// tokens caches a route's OAuth 2 token. The library's own cache can be
// neither cancelled per call nor told that its token was refused.
type tokens struct {
	grant    *clientcredentials.Config
	client   *http.Client
	current  atomic.Pointer[oauth2.Token]
	fetching chan struct{} // a lock whose waiters can give up
}

func newTokens(route *config.Route, proxies proxyFunc) *tokens {
	o := route.OAuth2
	return &tokens{
		grant: &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes},
		client: &http.Client{
			Transport: &http.Transport{
				Proxy:             func(r *http.Request) (*url.URL, error) { return proxies(r.URL) },
				TLSClientConfig:   route.TLS.Clone(),
				DisableKeepAlives: true,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		fetching: make(chan struct{}, 1),
	}
}

// cached returns the token if it is still good, or nil.
func (t *tokens) cached() *oauth2.Token {
	if token := t.current.Load(); token.Valid() {
		return token
	}
	return nil
}

// forget drops a token that the upstream refused, unless it has been renewed since.
func (t *tokens) forget(token *oauth2.Token) { t.current.CompareAndSwap(token, nil) }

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
	token, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if err != nil {
		return nil, withoutTokenSecrets(err)
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, errors.New("the token holds a control character")
	}
	t.current.Store(token)
	return token, nil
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
