package ebb

import "time"

// Operation follows a deploy, update or undeploy to its end. With any other verb, it records what was done at once.
type Operation struct {
	Name   Name   `json:"name"`
	Verb   Verb   `json:"verb" enum:"DEPLOY,UPDATE,UNDEPLOY,CREATE,EDIT,UPLOAD,DELETE"`
	Target Name   `json:"target"`
	Done   bool   `json:"done"`
	Error  *Error `json:"error,omitempty"`
	// Awaits is what a running deploy is waiting for.
	Awaits Wait `json:"awaits,omitempty" enum:"host,image,load"`
	// Via is the version of Vertex AI's API that it was started through, if any. Its caller expects that version's types.
	Via string `json:"via,omitempty"`
	Times
}

// Verb says what an operation does.
type Verb string

// The verbs of operations.
const (
	VerbDeploy   Verb = "DEPLOY"
	VerbUpdate   Verb = "UPDATE"
	VerbUndeploy Verb = "UNDEPLOY"

	VerbCreate Verb = "CREATE" // an endpoint
	VerbEdit   Verb = "EDIT"   // an endpoint
	VerbUpload Verb = "UPLOAD" // a model version
	VerbDelete Verb = "DELETE"
)

// Finish records the result.
func (o *Operation) Finish(now time.Time, cause *Error) {
	o.Done, o.Error, o.UpdateTime = true, cause, now
}

// Page is part of a list.
type Page[T any] struct {
	Items         []T    `json:"items"`
	NextPageToken string `json:"next_page_token,omitempty"`
}
