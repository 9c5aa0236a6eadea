package signature

import (
	"time"

	"relay/internal/job"
)

// Shopify signs the body: "X-Shopify-Hmac-Sha256: BASE64".
type Shopify struct{ plainSecret }

var shopify = HMAC{Header: "X-Shopify-Hmac-Sha256", Encoding: Base64, IDHeader: "X-Shopify-Webhook-Id"}

// Name implements Scheme.
func (Shopify) Name() string { return "shopify" }

func (Shopify) parse(h job.Header) (signature, Reason) { return shopify.parse(h) }

func (Shopify) event(h job.Header, body []byte) Event { return shopify.event(h, body) }

func (Shopify) sign(key []byte, j *job.Job, now time.Time) job.Header {
	return shopify.sign(key, j, now)
}
