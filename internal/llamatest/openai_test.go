//go:build llama

package llamatest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const model = "chat"

// example is examples/llama-cpp, applied.
type example struct {
	*rigtest.Controller
	url        string
	deployment ebb.Name
}

func apply(t *testing.T, idlePeriod string) example {
	find := exec.Command(filepath.Join(rigtest.Root(), "internal/tools/get.sh"), "llama-server")
	find.Stderr = os.Stderr
	server := strings.TrimSpace(string(rigtest.Must(find.Output())(t)))

	c := rigtest.Start(t)
	tf := c.Terraform(filepath.Join(rigtest.Root(), "examples/llama-cpp"))
	rigtest.Run(t, tf, "apply", "-auto-approve", "-var", "llama_server="+server, "-var", "model_file="+tinyModel(t), "-var", "idle_period="+idlePeriod,
		"-var", `extra_args=["--threads", "1", "--ctx-size", "16384", "--embeddings", "--pooling", "mean"]`)
	deployed := rigtest.Must(client.List[ebb.DeployedModel](t.Context(), c.Client, ebb.KindEndpoint.Name(rigtest.Here, model)+"/deployedModels"))(t)
	return example{c, rigtest.Run(t, tf, "output", "-raw", "base_url"), deployed[0].Name}
}

func (e example) projectURL() string {
	return e.Address + "/v1/projects/" + ebb.DefaultProject + "/openai"
}

// connect returns a client that does not retry, so that it hides no failure.
func connect(url, token string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(url), option.WithAPIKey(token), option.WithMaxRetries(0)))
}

func chat(tokens int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, MaxTokens: openai.Int(tokens), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")},
	}
}

func streamWords(t *testing.T, ai *openai.Client, words int) {
	stream := ai.Chat.Completions.NewStreaming(t.Context(), chat(int64(words)))
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	chunks := 0
	for ; stream.Next(); chunks++ {
		whole.AddChunk(stream.Current())
	}
	if refusal, ok := errors.AsType[*openai.Error](stream.Err()); ok {
		t.Errorf("got status %d: %s", refusal.StatusCode, refusal.Message)
	} else if stream.Err() != nil || chunks < words || len(strings.Fields(whole.Choices[0].Message.Content)) != words {
		t.Errorf("want %d words, got error %v after %d chunks of %+v", words, stream.Err(), chunks, whole.Choices)
	}
}

func wantRefusal(t *testing.T, err error, status int, message string) {
	t.Helper()
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != status || !strings.Contains(e.Message, message) {
		t.Errorf("got %v, want status %d and %q", err, status, message)
	}
}

func TestOpenAIsClientWorksAtBothBaseURLs(t *testing.T) {
	e := apply(t, "1h")
	for name, url := range map[string]string{"endpoint": e.url, "project": e.projectURL()} {
		t.Run(name, func(t *testing.T) {
			ai, ctx := connect(url, e.Token), t.Context()
			if reply := rigtest.Must(ai.Chat.Completions.New(ctx, chat(7)))(t); len(strings.Fields(reply.Choices[0].Message.Content)) != 7 {
				t.Errorf("the chat gave %s", reply.RawJSON())
			}
			streamWords(t, ai, 40)

			completion := rigtest.Must(ai.Completions.New(ctx, openai.CompletionNewParams{
				Model: model, MaxTokens: openai.Int(5), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("a b")},
			}))(t)
			if len(strings.Fields(completion.Choices[0].Text)) != 5 {
				t.Errorf("the completion gave %s", completion.RawJSON())
			}
			embeddings := rigtest.Must(ai.Embeddings.New(ctx, openai.EmbeddingNewParams{
				Model: model, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"a", "b"}},
			}))(t)
			if len(embeddings.Data) != 2 || len(embeddings.Data[1].Embedding) != width {
				t.Errorf("the embeddings are %s", embeddings.RawJSON())
			}
			if list := rigtest.Must(ai.Models.List(ctx))(t); len(list.Data) != 1 || list.Data[0].ID != model {
				t.Errorf("the models are %s", list.RawJSON())
			}

			_, err := connect(url, "wrong").Models.List(ctx)
			wantRefusal(t, err, http.StatusUnauthorized, "token is not valid")
			for _, control := range []string{"slots", "props", "lora-adapters", "models/%2e%2e/%2e%2e/props"} {
				wantRefusal(t, ai.Get(ctx, control, nil, nil), http.StatusNotFound, "")
			}
		})
	}

	t.Run("the predict route streams too", func(t *testing.T) {
		path := strings.TrimPrefix(e.url, e.Address) + ":streamRawPredict"
		rigtest.Contains(t, rigtest.Must(e.Send(http.MethodPost, path, `{"prompt": "a", "max_tokens": 3, "stream": true}`))(t).Body, "data: [DONE]")
	})

	t.Run("a caller that leaves frees its slot", func(t *testing.T) {
		ai := connect(e.url, e.Token)
		for range 8 { // twice as many as there are slots
			stream := ai.Chat.Completions.NewStreaming(t.Context(), chat(4000))
			if !stream.Next() {
				t.Fatal(stream.Err())
			}
			stream.Close()
		}
		streamWords(t, ai, 3)
		rigtest.Eventually(t, func() error {
			metrics, err := e.Send(http.MethodGet, "/metrics", "")
			if want := fmt.Sprintf(`ebb_gateway_requests_total{code="499",deployment=%q} 8`, e.deployment); !strings.Contains(metrics.Body, want) {
				return errors.Join(errors.New("the metrics lack "+want), err)
			}
			return nil
		})
	})
}

func TestChatsWakeASleepingModelAndTheModelListDoesNot(t *testing.T) {
	e := apply(t, "200ms")
	ai := connect(e.projectURL(), e.Token)
	e.AwaitReplicas(e.deployment, 0)
	slept := e.Deployment(e.deployment).Status.ZeroSince
	if got := rigtest.Must(ai.Models.Get(t.Context(), model))(t); got.ID != model || len(rigtest.Must(ai.Models.List(t.Context()))(t).Data) != 1 {
		t.Errorf("the sleeping model is listed as %s", got.RawJSON())
	}
	if status := e.Deployment(e.deployment).Status; !status.ZeroSince.Equal(slept) {
		t.Errorf("listing it woke it: %+v", status)
	}

	var callers sync.WaitGroup
	for range 12 {
		callers.Go(func() { streamWords(t, ai, 20) })
	}
	callers.Wait()
}

// vLLM needs a GPU, so its example is only planned.
func TestVLLMExampleIsAcceptedByTheController(t *testing.T) {
	tf := rigtest.Start(t).Terraform(filepath.Join(rigtest.Root(), "examples/vllm"))
	rigtest.Contains(t, rigtest.Run(t, tf, "plan", "-var", "model_dir="+t.TempDir()), "4 to add")
}
