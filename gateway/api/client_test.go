package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestNormalizeTellsAnUnavailableClusterFromAnUnavailableGateway(t *testing.T) {
	normalize := func(body string) ([]Answer, error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, body)
		}))
		defer server.Close()
		client := Client{Address: server.URL, HTTP: server.Client()}
		return client.Normalize(t.Context(), Ask{Cluster: "prod"})
	}

	answers, err := normalize(`{"cluster": "prod", "outcome": "unavailable", "error": "never reached"}`)
	if err != nil || len(answers) != 1 || answers[0].Outcome != Unavailable {
		t.Errorf("a cluster's answer gives %v, %v", answers, err)
	}
	answers, err = normalize(`{"error": "no memory"}`)
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Status != http.StatusServiceUnavailable || failure.Message != "no memory" {
		t.Errorf("the gateway's own refusal gives %v, %v", answers, err)
	}
}
