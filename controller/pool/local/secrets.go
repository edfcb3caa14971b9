package local

import (
	"errors"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// errSecretsLost ends a replica that an earlier Host had not started yet. The one that replaces it brings the values again.
var errSecretsLost = errors.New("ebb restarted on its host before it had started, and keeps no secret on the disk")

func (r *replica) secretUses() ebb.SecretUses { return r.place.Spec.Version.Container.SecretUses() }

func (r *replica) lacksSecrets() bool {
	return len(r.place.Spec.Secrets) < len(r.secretUses().Names())
}

// secrets returns those that the server itself gets.
func (r *replica) secrets() supervisor.Secrets {
	uses, values := r.secretUses(), r.place.Spec.Secrets
	s := supervisor.Secrets{Env: uses.Environ(values), Files: map[string]ebb.Confidential{}}
	for file, name := range uses.Files {
		s.Files[file] = values[name]
	}
	return s
}
