package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// sendTraffic keeps a few requests a second going until ctx ends. Their
// failures are for the UI to show, so they are not reported here.
func sendTraffic(ctx context.Context, relay *client) {
	events := []string{"invoice.paid", "customer.updated", "charge.refunded", "payment_intent.succeeded"}
	for n := 0; ctx.Err() == nil; n++ {
		switch {
		case n < len(events): // so that the DLQ has every cause from the start
			_, _ = relay.sendAsStripe(ctx, events[n])
		case n%25 == 0:
			_, _ = relay.sendAsStripe(ctx, events[rand.N(len(events))])
		case n%31 == 0:
			_, _ = relay.publish(ctx, events[rand.N(len(events))])
		case n%8 == 0:
			_, _ = relay.submit(ctx, "resend-emails/batch", "["+sampleEmail()+","+sampleEmail()+"]")
		case n%3 == 0:
			_, _ = relay.call(ctx, "stripe-charges", fmt.Sprintf("sample_%d", n), sampleCharge())
		default:
			_, _ = relay.submit(ctx, "resend-emails", sampleEmail())
		}
		select {
		case <-time.After(rand.N(400 * time.Millisecond)):
		case <-ctx.Done():
		}
	}
}

func sampleCharge() string {
	return fmt.Sprintf(`{"amount":%d,"currency":"usd","customer":"cus_%d"}`, 500+100*rand.N(95), rand.N(1000))
}

func sampleEmail() string {
	return fmt.Sprintf(`{"to":"customer%d@example.com","subject":"Your receipt"}`, rand.N(1000))
}

func sampleEvent(kind string) string {
	return fmt.Sprintf(`{"id":"evt_%08x","type":%q,"data":{"object":%s}}`, rand.Uint32(), kind, sampleCharge())
}
