// Command langid is an example model server: it tells which language a text is in.
//
//	langid train CORPUS_FOLDER MODEL_FILE
//	langid serve MODEL_FILE
//
// It follows Vertex AI's container contract, which is all that Ebb asks of a server: listen on AIP_HTTP_PORT,
// answer 200 on AIP_HEALTH_ROUTE once loaded, and take predictions on AIP_PREDICT_ROUTE.
// The corpus is a dozen model-written sentences in each language.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	err := errors.New("usage: langid train CORPUS_FOLDER MODEL_FILE | langid serve MODEL_FILE")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "train":
		err = train(args[1], args[2])
	case len(args) == 2 && args[0] == "serve":
		err = serve(args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func train(corpus, file string) error {
	model, err := Train(os.DirFS(corpus))
	if err != nil {
		return err
	}
	data, err := json.Marshal(model)
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o644)
}

func serve(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var model Model
	if err := json.Unmarshal(data, &model); err != nil || len(model.Languages) == 0 {
		return fmt.Errorf("%s is not a model that `langid train` wrote", file)
	}
	log.Printf("loaded %d features for %v", len(model.Weights), model.Languages)

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+os.Getenv("AIP_HEALTH_ROUTE"), func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST "+os.Getenv("AIP_PREDICT_ROUTE"), model.handle)
	// Loopback only: callers come through the gateway, which checks their token.
	server := http.Server{Addr: "127.0.0.1:" + os.Getenv("AIP_HTTP_PORT"), Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}

func (m Model) handle(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Instances []string `json:"instances"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, "instances must be a list of strings: "+err.Error(), http.StatusBadRequest)
		return
	}
	reply := struct {
		Predictions []Prediction `json:"predictions"`
	}{make([]Prediction, len(request.Instances))}
	for i, text := range request.Instances {
		reply.Predictions[i] = m.Predict(text)
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(reply); err != nil {
		log.Print(err)
	}
}
