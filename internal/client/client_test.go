package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
)

func TestAnAddressIsTakenAsPeopleTypeIt(t *testing.T) {
	for typed, want := range map[string]string{
		"http://127.0.0.1:8470/": "http://127.0.0.1:8470", "\t127.0.0.1:8470/\r\n": "http://127.0.0.1:8470", "[::1]:8470": "http://[::1]:8470",
		"HTTPS://ebb.example/": "https://ebb.example", "ebb.example:8470": "https://ebb.example:8470", "Localhost:8470": "http://Localhost:8470",
		"": "", "http://": "", ":8470": "", "ftp://ebb.example": "", "https://me:secret@ebb.example": "",
	} {
		if got, err := client.ParseAddress(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", typed, got, err)
		}
	}
}

func TestATokenIsSentWithoutWhatAFileAddsToIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`"` + r.Header.Get("Authorization") + `"`))
	}))
	defer server.Close()
	for _, token := range []string{"t\n", " t\r\n", "\uFEFFt\r\n"} {
		c, err := client.New(server.URL, token)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := client.Get[string](t.Context(), c, "caller"); got != "Bearer t" {
			t.Errorf("%q gave %q, %v", token, got, err)
		}
	}

	for _, name := range []string{client.TerraformCloudVariable, client.TerraformCloudVariable + "_EBB", "ACTIONS_ID_TOKEN_REQUEST_URL"} {
		t.Setenv(name, "")
	}
	t.Setenv(client.TokenVariable, "\n")
	if _, err := client.FromEnvironment(server.URL); !errors.Is(err, client.ErrNoToken) {
		t.Errorf("a blank token gave %v", err)
	}
}
