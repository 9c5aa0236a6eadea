package sdk

import (
	"context"
	"errors"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
)

// A vendor is an official SDK, with only its base URL and key changed, and what
// its API would say. Every good answer amounts to sdkAnswer.
type vendor struct {
	name        string // of its example and its route
	keyVar      string
	keyHeader   string
	keyPrefix   string
	baseSuffix  string // of the base URL, after the route
	path        string
	success     string
	failure     string
	busyStatus  int
	firstEvent  string // of a stream, if it has streams
	ownListener bool   // the SDK takes no path in its base URL

	call   func(ctx context.Context, baseURL, key string) (string, error)
	stream func(ctx context.Context, baseURL, key string, got func(text string)) error
	status func(error) int // of the SDK's own error type
}

const sdkAnswer = "hello"

func vendors() []vendor {
	return []vendor{openAIVendor(), anthropicVendor(), stripeVendor()}
}

func openAIVendor() vendor {
	client := func(baseURL, key string) *openai.Client {
		return new(openai.NewClient(openaioption.WithBaseURL(baseURL), openaioption.WithAPIKey(key)))
	}
	params := openai.ChatCompletionNewParams{Model: "mock", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi")}}
	return vendor{
		name: "openai", keyVar: "OPENAI_API_KEY", keyHeader: "Authorization", keyPrefix: "Bearer ",
		baseSuffix: "/v1", path: "/v1/chat/completions", busyStatus: 503,
		success:    `{"object":"chat.completion","choices":[{"message":{"role":"assistant","content":"hello"}}]}`,
		failure:    `{"error":{"type":"server_error","message":"try later"}}`,
		firstEvent: `data: {"object":"chat.completion.chunk","choices":[{"delta":{"content":"hello"}}]}`,
		call: func(ctx context.Context, baseURL, key string) (string, error) {
			completion, err := client(baseURL, key).Chat.Completions.New(ctx, params)
			if err != nil {
				return "", err
			}
			return completion.Choices[0].Message.Content, nil
		},
		stream: func(ctx context.Context, baseURL, key string, got func(string)) error {
			stream := client(baseURL, key).Chat.Completions.NewStreaming(ctx, params)
			defer stream.Close()
			for stream.Next() {
				got(stream.Current().Choices[0].Delta.Content)
			}
			return stream.Err()
		},
		status: func(err error) int {
			if e, ok := errors.AsType[*openai.Error](err); ok {
				return e.StatusCode
			}
			return 0
		},
	}
}

func anthropicVendor() vendor {
	client := func(baseURL, key string) *anthropic.Client {
		return new(anthropic.NewClient(anthropicoption.WithBaseURL(baseURL), anthropicoption.WithAPIKey(key)))
	}
	params := anthropic.MessageNewParams{
		Model: "mock", MaxTokens: 100,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hi"))},
	}
	return vendor{
		name: "anthropic", keyVar: "ANTHROPIC_API_KEY", keyHeader: "Authorization", keyPrefix: "Bearer ",
		path: "/v1/messages", busyStatus: 529,
		success:    `{"type":"message","role":"assistant","content":[{"type":"text","text":"hello"}]}`,
		failure:    `{"type":"error","error":{"type":"overloaded_error","message":"try later"}}`,
		firstEvent: "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"hello"}}`,
		call: func(ctx context.Context, baseURL, key string) (string, error) {
			message, err := client(baseURL, key).Messages.New(ctx, params)
			if err != nil {
				return "", err
			}
			return message.Content[0].Text, nil
		},
		stream: func(ctx context.Context, baseURL, key string, got func(string)) error {
			stream := client(baseURL, key).Messages.NewStreaming(ctx, params)
			defer stream.Close()
			for stream.Next() {
				got(stream.Current().Delta.Text)
			}
			return stream.Err()
		},
		status: func(err error) int {
			if e, ok := errors.AsType[*anthropic.Error](err); ok {
				return e.StatusCode
			}
			return 0
		},
	}
}

func stripeVendor() vendor {
	return vendor{
		name: "stripe", keyVar: "STRIPE_SECRET_KEY", keyHeader: "Authorization", keyPrefix: "Bearer ",
		path: "/v1/payment_intents", busyStatus: 503, ownListener: true,
		success: `{"id":"pi_1","object":"payment_intent","description":"hello"}`,
		failure: `{"error":{"type":"api_error","message":"try later"}}`,
		call: func(ctx context.Context, baseURL, key string) (string, error) {
			return createPayment(ctx, key, &stripe.BackendConfig{URL: &baseURL})
		},
		status: func(err error) int {
			if e, ok := errors.AsType[*stripe.Error](err); ok {
				return e.HTTPStatusCode
			}
			return 0
		},
	}
}

func createPayment(ctx context.Context, key string, config *stripe.BackendConfig) (string, error) {
	client := stripe.NewClient(key, stripe.WithBackends(stripe.NewBackendsWithConfig(config)))
	intent, err := client.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(2000), Currency: stripe.String("usd")})
	if err != nil {
		return "", err
	}
	return intent.Description, nil
}
