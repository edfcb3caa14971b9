package ebb

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// MaxExpansion bounds a string after expansion. It is Linux's own limit for one argument, and it stops
// variables that repeat one another from growing without end.
const MaxExpansion = 128 << 10

// maxExpansionTotal bounds a command, or an environment, after expansion. It is Linux's usual limit for both together.
const maxExpansionTotal = 2 << 20

var errTooMuchExpanded = fmt.Errorf("together they expand to more than %d MiB; put large values in a file", maxExpansionTotal>>20)

// MaxEnvVars is how many variables a model may declare.
const MaxEnvVars = 1000

// EnvVar is one environment variable.
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Env is an ordered environment.
type Env []EnvVar

var envName = newPattern(`^[A-Za-z_][A-Za-z0-9_]*$`)

func checkEnv(env []EnvVar) error {
	if err := checkCount(len(env), MaxEnvVars); err != nil {
		return err
	}
	for _, e := range env {
		switch {
		case !envName.MatchString(e.Name):
			return fmt.Errorf("%.80q is not a variable name: use letters, digits and underscores, not starting with a digit", e.Name)
		case strings.HasPrefix(e.Name, "AIP_"), strings.HasPrefix(e.Name, "EBB_REPLICA"), e.Name == SecretsDirVariable,
			e.Name == "CUDA_VISIBLE_DEVICES", e.Name == "NVIDIA_VISIBLE_DEVICES":
			return fmt.Errorf("%s is set by Ebb for each replica, so a model cannot set it", e.Name)
		case strings.ContainsRune(e.Value, 0):
			return fmt.Errorf("%s must not contain a NUL character", e.Name)
		}
	}
	return nil
}

// Strings returns the variables as NAME=value.
func (env Env) Strings() []string {
	out := make([]string, len(env))
	for i, e := range env {
		out[i] = e.Name + "=" + e.Value
	}
	return out
}

// Lookup returns a variable's latest value.
func (env Env) Lookup(name string) (string, bool) {
	for _, e := range slices.Backward(env) {
		if e.Name == name {
			return e.Value, true
		}
	}
	return "", false
}

// reference also takes a "$(" that is never closed. To fail on it would mean a search to the end for each one.
var reference = newPattern(`\$\$|\$\([^)]*\)?`)

// Expand replaces each $(NAME) as Kubernetes does: an unknown name stays as written, and $$ gives $.
func (env Env) Expand(s string) (string, error) {
	size := len(s)
	out := reference().ReplaceAllStringFunc(s, func(ref string) string {
		if !strings.HasSuffix(ref, ")") {
			return strings.ReplaceAll(ref, "$$", "$")
		}
		value, ok := env.Lookup(ref[2 : len(ref)-1])
		if !ok {
			return ref
		}
		if size += len(value); size > MaxExpansion {
			return ""
		}
		return value
	})
	if size > MaxExpansion {
		return "", fmt.Errorf("%.40q expands to more than %d bytes", s, MaxExpansion)
	}
	return out, nil
}

// ExpandAll expands each of the strings.
func (env Env) ExpandAll(in []string) ([]string, error) {
	out, size := make([]string, len(in)), 0
	for i, s := range in {
		var err error
		if out[i], err = env.Expand(s); err != nil {
			return nil, err
		}
		if size += len(out[i]); size > maxExpansionTotal {
			return nil, fmt.Errorf("arguments: %w", errTooMuchExpanded)
		}
	}
	return out, nil
}

// EnvFrom orders variables that came without an order, so that each follows those that it refers to.
func EnvFrom(vars map[string]string) (env Env) {
	placed := map[string]bool{}
	var place func(name string)
	place = func(name string) {
		value, declared := vars[name]
		if !declared || placed[name] {
			return
		}
		placed[name] = true
		for _, ref := range reference().FindAllString(value, -1) {
			place(strings.Trim(ref, "$()"))
		}
		env = append(env, EnvVar{name, value})
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		place(name)
	}
	return env
}

// Placed is what a pool decides about a replica before it starts it.
type Placed struct {
	Deployment Name
	Machine    Machine
	Port       int
	StorageURI string
	SecretsDir string
}

// Environ returns Vertex AI's AIP_* variables followed by the model's own, each of which sees those before it.
// Those that hold secrets are not among them.
func (c Container) Environ(p Placed) (Env, error) {
	routes, endpoint := c.Routes(p.Deployment), p.Deployment.Parent().ID()
	env := Env{
		{"AIP_HTTP_PORT", strconv.Itoa(p.Port)},
		{"AIP_HEALTH_ROUTE", routes.Health},
		{"AIP_PREDICT_ROUTE", routes.Predict},
		{"AIP_ENDPOINT_ID", endpoint},
		{"AIP_DEPLOYED_MODEL_ID", p.Deployment.ID()},
		{"AIP_MODEL_NAME", endpoint},
		{"AIP_VERSION_NAME", p.Deployment.ID()},
		{"AIP_MACHINE_TYPE", p.Machine.Type},
		{"AIP_STORAGE_URI", p.StorageURI},
		{"AIP_PROJECT_NUMBER", p.Deployment.Project()},
		{"AIP_FRAMEWORK", "CUSTOM_CONTAINER"},
		{"AIP_MODE", "PREDICTION"},
		{"AIP_MODE_VERSION", "1.0.0"},
	}
	if p.Machine.GPUs > 0 {
		env = append(env, EnvVar{"AIP_ACCELERATOR_TYPE", p.Machine.GPUType})
	}
	if len(c.SecretUses().Files) > 0 {
		env = append(env, EnvVar{SecretsDirVariable, p.SecretsDir})
	}
	size := 0
	for _, e := range c.Env {
		value, err := env.Expand(e.Value)
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", e.Name, err)
		}
		if size += len(value); size > maxExpansionTotal {
			return nil, fmt.Errorf("env: %w", errTooMuchExpanded)
		}
		env = append(env, EnvVar{e.Name, value})
	}
	return env, nil
}
