package main

import (
	"os"
	"testing"
)

func TestIdentifiesSentencesThatItWasNotTrainedOn(t *testing.T) {
	model, err := Train(os.DirFS("corpus"))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"What time does the shop open on Sunday?":           "en",
		"Je voudrais un café avec du lait, s'il vous plaît": "fr",
		"Ich habe meinen Schlüssel nicht gefunden":          "de",
		"Mañana vamos a la playa con los abuelos":           "es",
		"Stasera andiamo a mangiare con gli amici":          "it",
	} {
		if got := model.Predict(text); got.Language != want || got.Confidence < 0.5 {
			t.Errorf("Predict(%q) = %+v, want %s", text, got, want)
		}
	}
}
