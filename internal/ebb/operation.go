package ebb

import "time"

// Operation follows a deploy, update or undeploy to its end.
type Operation struct {
	Name   Name   `json:"name"`
	Verb   Verb   `json:"verb" enum:"DEPLOY,UPDATE,UNDEPLOY"`
	Target Name   `json:"target"` // the deployed model
	Done   bool   `json:"done"`
	Error  *Error `json:"error,omitempty"`
	Times
}

// Verb says what an operation does.
type Verb string

// The verbs of operations.
const (
	VerbDeploy   Verb = "DEPLOY"
	VerbUpdate   Verb = "UPDATE"
	VerbUndeploy Verb = "UNDEPLOY"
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
