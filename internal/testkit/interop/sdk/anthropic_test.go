package sdk

import (
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"relay/internal/testkit/relaytest"
)

// In Dev Mode the app's key is any text, which relay cannot know for its own and remove.
func TestTheVendorGetsOneCredentialWhateverKeyTheAppHolds(t *testing.T) {
	t.Parallel()
	for _, v := range []vendor{openAIVendor(), anthropicVendor()} {
		mock := relaytest.NewUpstream(t, answerJSON(http.StatusOK, v.success))
		r := relaytest.Start(t, exampleFor(t, v.name, mock), v.keyVar+"="+vendorKey)
		if _, err := v.call(t.Context(), r.URL+"/api/v1/relay/"+v.name+v.baseSuffix, "placeholder"); err != nil {
			t.Fatal(err)
		}
		header := mock.Calls()[0].Header
		if got := append(header.Values("Authorization"), header.Values("X-Api-Key")...); len(got) != 1 || got[0] != "Bearer "+vendorKey {
			t.Errorf("%s got the credentials %q", v.name, got)
		}
	}
}

func TestAnthropicExampleTakesAMessageOf32MB(t *testing.T) {
	t.Parallel()
	s := startStack(t, anthropicVendor(), nil)
	const size = 32 << 20
	s.relay.Do("POST", "/api/v1/relay/anthropic/v1/messages", strings.Repeat("x", size)).Want(http.StatusOK)
	if got := len(s.mock.Calls()[0].Body); got != size {
		t.Errorf("the vendor got %d bytes", got)
	}
}

func TestAnthropicGoFetchesBatchResultsThroughRelay(t *testing.T) {
	t.Parallel()
	s := startStack(t, anthropicVendor(), answerJSON(http.StatusOK, `{"custom_id":"first","result":{"type":"expired"}}`+"\n"))
	client := anthropic.NewClient(option.WithBaseURL(s.baseURL), option.WithAPIKey(s.key))
	results := client.Messages.Batches.ResultsStreaming(t.Context(), "msgbatch_1", anthropic.MessageBatchResultsParams{})
	defer results.Close()
	if !results.Next() || results.Current().CustomID != "first" {
		t.Fatalf("the SDK read %+v, %v", results.Current(), results.Err())
	}
	if call := s.mock.Calls()[0]; call.URI != "/v1/messages/batches/msgbatch_1/results" || call.ID() == "" {
		t.Errorf("the vendor got %s with %v", call.URI, call.Header)
	}
}
