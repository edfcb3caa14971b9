package main

import (
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
)

// Model is a naive Bayes classifier over runs of one to three letters.
type Model struct {
	Languages []string `json:"languages"`
	// Weights holds the log-probability of each run in each language, in the order of Languages.
	Weights map[string][]float64 `json:"weights"`
}

// Prediction is the likeliest language of a text.
type Prediction struct {
	Language   string  `json:"language"`
	Confidence float64 `json:"confidence"`
}

// Train learns from a folder that has a file for each language, such as en.txt.
func Train(corpus fs.FS) (Model, error) {
	files, err := fs.Glob(corpus, "*.txt")
	if err != nil || len(files) < 2 {
		return Model{}, fmt.Errorf("the corpus needs a .txt file for each of two or more languages, and has %d", len(files))
	}
	m := Model{Weights: map[string][]float64{}}
	totals := make([]float64, len(files))
	for i, file := range files {
		text, err := fs.ReadFile(corpus, file)
		if err != nil {
			return m, err
		}
		m.Languages = append(m.Languages, strings.TrimSuffix(file, ".txt"))
		for run := range runs(string(text)) {
			if m.Weights[run] == nil {
				m.Weights[run] = make([]float64, len(files))
			}
			m.Weights[run][i]++
			totals[i]++
		}
	}
	const smoothing = 0.5 // so that a run which one language never showed does not rule it out
	for counts := range maps.Values(m.Weights) {
		for i := range counts {
			counts[i] = math.Log((counts[i] + smoothing) / (totals[i] + smoothing*float64(len(m.Weights))))
		}
	}
	return m, nil
}

// Predict classifies a text.
func (m Model) Predict(text string) Prediction {
	scores := make([]float64, len(m.Languages))
	for run := range runs(text) {
		for i, weight := range m.Weights[run] {
			scores[i] += weight
		}
	}
	best, sum := slices.Max(scores), 0.0
	for _, score := range scores {
		sum += math.Exp(score - best)
	}
	return Prediction{m.Languages[slices.Index(scores, best)], math.Round(1000/sum) / 1000}
}

func runs(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
			letters := []rune(" " + word + " ")
			for start := range letters {
				for end := start + 1; end <= min(start+3, len(letters)); end++ {
					if !yield(string(letters[start:end])) {
						return
					}
				}
			}
		}
	}
}
