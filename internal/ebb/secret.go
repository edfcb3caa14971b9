package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Limits on secrets.
const (
	MaxSecretBytes = 64 << 10
	MaxSecretUses  = 64 // variables and files, in one model
)

// SecretsDirVariable names the folder that holds a replica's secret files.
const SecretsDirVariable = "EBB_SECRETS_DIR"

// KindSecret has no location: any model in the project may name it.
var KindSecret = &Kind{"secret", "secrets", KindProject, plainID}

// Secret is a value that the API takes and never gives back.
type Secret struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	// Value is set only in a request. An update without one keeps the value.
	Value Confidential `json:"value,omitempty" writeOnly:"true"`
	// ValueVersion is the caller's own number for the value, by which it can tell that someone else has set another.
	ValueVersion int       `json:"value_version,omitempty"`
	ValueTime    time.Time `json:"value_time,omitzero" readOnly:"true"` // when the value was last set
	// ContainersOnly says that whoever set the value was not an admin of all projects, so no process on a host may read it.
	ContainersOnly bool `json:"containers_only,omitempty" readOnly:"true"`
	Times
}

// Validate checks everything but the name, and that there is a value.
func (s Secret) Validate() Violations {
	v := s.validate()
	if len(s.Value) > MaxSecretBytes {
		v.Add("value", "has %d bytes; the limit is %d", len(s.Value), MaxSecretBytes)
	}
	if strings.ContainsRune(string(s.Value), 0) {
		v.Add("value", "must be text, with no NUL character. Encode binary data, as base64 for example")
	}
	if s.ValueVersion < 0 {
		v.Add("value_version", "must not be negative")
	}
	return v
}

// Confidential is text that no log or error shows by mistake. JSON and a conversion to string give it as it is.
type Confidential string

// Format implements fmt.Formatter.
func (Confidential) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, Redacted) }

// Redacted stands in for a secret's value.
const Redacted = "[secret]"

// Text returns the value without what an editor adds to a file of one line: a byte order mark and a line ending.
func (c Confidential) Text() string {
	text := strings.TrimPrefix(string(c), "\uFEFF")
	if line := strings.TrimRight(text, "\r\n"); !strings.Contains(line, "\n") {
		return line
	}
	return text
}

// Login splits a value of the form USER:PASSWORD.
func (c Confidential) Login() (user, password string, ok bool) {
	user, password, _ = strings.Cut(strings.TrimSpace(c.Text()), ":")
	return user, password, user != "" && password != "" && !strings.ContainsAny(user, "{\" \t\r\n")
}

// SecretUses say which secrets a model needs, by their full names, and what for.
type SecretUses struct {
	Env       map[string]Name `json:"env,omitempty"`   // by the variable's name
	Files     map[string]Name `json:"files,omitempty"` // by the file's name in SecretsDirVariable
	ImagePull Name            `json:"image_pull,omitempty"`
	Download  Name            `json:"download,omitempty"`
}

// SecretUses is Container.Secrets, or none.
func (c Container) SecretUses() SecretUses { return *cmp.Or(c.Secrets, &SecretUses{}) }

// Names returns each of the secrets once, in order.
func (u SecretUses) Names() []Name {
	names := slices.Concat(slices.Collect(maps.Values(u.Env)), slices.Collect(maps.Values(u.Files)), []Name{u.ImagePull, u.Download})
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(n Name) bool { return n == "" })
}

// CheckProject refuses a secret of any other project.
func (u SecretUses) CheckProject(project string) error {
	for _, name := range u.Names() {
		if name.Project() != project {
			return Invalid("container.secrets", "%s is not in the model's project, %q. Declare an ebb_secret there", name, project)
		}
	}
	return nil
}

// SecretValues are the values of a replica's secrets. They are only ever kept in memory.
type SecretValues map[Name]Confidential

// Credential returns a secret with its value. An empty name gives the zero Credential.
func (values SecretValues) Credential(name Name) Credential { return Credential{name, values[name]} }

// Credential is the secret with which a host pulls or downloads. The zero value means the host's own credentials.
type Credential struct {
	Secret Name
	Value  Confidential
}

// Environ returns the variables that hold secrets, in order.
func (u SecretUses) Environ(values SecretValues) (env Env) {
	for _, name := range slices.Sorted(maps.Keys(u.Env)) {
		env = append(env, EnvVar{name, values[u.Env[name]].Text()})
	}
	return env
}

// secretFileName is also valid as a key of a Kubernetes Secret.
var secretFileName = newPattern(`^\.?[\w-][\w.-]{0,127}$`)

func checkSecretName(name Name) error {
	if err := KindSecret.Check(name); err != nil {
		// Not repeated, because it may be the value itself.
		return errors.New("must be a secret's full name, " + KindSecret.Pattern() + "; in Terraform, ebb_secret.NAME.id")
	}
	return nil
}

func (r Runtime) validateSecrets() (v Violations) {
	const field = "container.secrets"
	c, u := r.Container, r.Container.SecretUses()
	if n := len(u.Env) + len(u.Files); n > MaxSecretUses {
		v.Add(field, "has %d variables and files; the limit is %d", n, MaxSecretUses)
		return v
	}
	env := u.Environ(nil)
	v.Check(field+".env", checkEnv(env))
	for _, e := range env {
		if err := checkSecretName(u.Env[e.Name]); err != nil {
			v.Add(field+".env", "%.80s %v", e.Name, err)
		}
		if _, twice := Env(c.Env).Lookup(e.Name); twice {
			v.Add(field+".env", "%.80s is in container.env too", e.Name)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(u.Files)) {
		if !secretFileName.MatchString(file) {
			v.Add(field+".files", "%.80q is not a file name of up to 128 letters, digits, dots, hyphens and underscores. It goes in $(%s)", file, SecretsDirVariable)
		} else if err := checkSecretName(u.Files[file]); err != nil {
			v.Add(field+".files", "%s %v", file, err)
		}
	}
	if name := c.expandsAnyOf(env); name != "" {
		v.Add(field+".env", "$(%[1]s) would put a secret where others can read it. Have the server read the variable, or a shell expand $%[1]s", name)
	}
	if u.ImagePull != "" {
		v.Check(field+".image_pull", checkSecretName(u.ImagePull))
		if c.Image == "" {
			v.addGiven(field+".image_pull", "container.image", "needs container.image")
		}
	}
	if u.Download != "" {
		v.Check(field+".download", checkSecretName(u.Download))
		// A key for one service must never be sent to another.
		if schemes := r.downloadSchemes(); len(schemes) > 1 {
			v.Add(field+".download", "is a key for one service, and the artifact comes from %s:// and %s://", schemes[0], schemes[1])
		} else if len(schemes) == 0 && c.Artifact == nil {
			v.addGiven(field+".download", "artifact_uri", "needs an artifact_uri that starts with hf://, gs:// or s3://")
		} else if c.Artifact != nil && c.Artifact.PassThrough {
			v.Add(field+".download", "cannot be set together with pass_through, which downloads nothing. Give the server the key in env or files")
		}
	}
	return v
}

// expandsAnyOf returns the first of the variables that the container refers to as $(NAME), or "".
func (c Container) expandsAnyOf(env Env) string {
	if len(env) == 0 {
		return ""
	}
	texts := slices.Concat(c.Command, c.Args, Env(c.Env).Strings())
	for _, p := range []*Probe{c.StartupProbe, c.HealthProbe, c.LivenessProbe} {
		texts = append(texts, cmp.Or(p, &Probe{}).Exec...)
	}
	for _, text := range texts {
		for _, ref := range reference().FindAllString(text, -1) {
			name := strings.Trim(ref, "$()")
			if _, secret := env.Lookup(name); secret {
				return name
			}
		}
	}
	return ""
}

// downloadSchemes returns the services from which some pool downloads the artifact.
func (r Runtime) downloadSchemes() (schemes []Scheme) {
	for _, pool := range append(slices.Collect(maps.Keys(r.Container.artifactOptions().PoolURIs)), "") {
		if a, err := r.ArtifactIn(pool); err == nil && a.Downloaded() {
			schemes = append(schemes, a.Scheme)
		}
	}
	slices.Sort(schemes)
	return slices.Compact(schemes)
}
