package ebb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Defaults and limits of a container.
const (
	DefaultMetricsRoute = "/metrics"
	DefaultPort         = 8080
	MaxSharedMemoryMB   = 16 << 20
	DefaultGracePeriod  = 30 * time.Second
	MaxGracePeriod      = time.Hour
	// InvokeAll is the only value of Container.InvokeRoutePrefix.
	InvokeAll = "/*"
)

// Model is a named model server. It shows its latest version.
type Model struct {
	Name Name `json:"name,omitempty" readOnly:"true"`
	Metadata
	Runtime
	VersionName Name    `json:"version_name,omitempty" readOnly:"true"`
	Aliases     Aliases `json:"aliases,omitempty" readOnly:"true"`
	Times
}

// ModelVersion is what a model ran at one time. Only its description can change, and its name is never used again.
type ModelVersion struct {
	Name        Name   `json:"name"`
	DisplayName string `json:"display_name"`
	Runtime
	VersionNotes
	CreateTime time.Time `json:"create_time"`
}

// VersionNotes are what an upload can say about a version, besides what it runs.
type VersionNotes struct {
	Description string `json:"description,omitempty"`
	// DeployTimeout is the deadline of a deploy that is given none. Zero means DefaultDeadline.
	DeployTimeout Duration `json:"deploy_timeout,omitempty"`
}

// Validate checks the notes.
func (n VersionNotes) Validate() (v Violations) {
	v.Check("version_description", checkLength(n.Description, MaxDescription))
	v.Check("container.deployment_timeout", CheckDeadline(n.DeployTimeout))
	return v
}

// Runtime is the part of a model that decides what runs. A change to it adds a version.
type Runtime struct {
	Container   Container `json:"container"`
	ArtifactURI string    `json:"artifact_uri,omitempty"`
}

// Container says how to start a model server and where it answers.
type Container struct {
	Image   string   `json:"image,omitempty"` // empty runs Command as a process
	Command []string `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	Env     []EnvVar `json:"env,omitempty"`

	Secrets *SecretUses `json:"secrets,omitempty"`

	Port               int              `json:"port,omitempty"`                  // on which an image listens; a process is given a free one
	SharedMemorySizeMB int              `json:"shared_memory_size_mb,omitempty"` // of an image's /dev/shm; zero is the engine's default
	Artifact           *ArtifactOptions `json:"artifact,omitempty"`

	HealthRoute       string `json:"health_route,omitempty"`
	PredictRoute      string `json:"predict_route,omitempty"`
	MetricsRoute      string `json:"metrics_route,omitempty"`
	OpenAIBase        string `json:"openai_base,omitempty"`         // empty serves no OpenAI routes
	InvokeRoutePrefix string `json:"invoke_route_prefix,omitempty"` // empty serves no invoke routes

	StartupProbe  *Probe `json:"startup_probe,omitempty"`
	HealthProbe   *Probe `json:"health_probe,omitempty"`
	LivenessProbe *Probe `json:"liveness_probe,omitempty"`

	TerminationGracePeriod Duration `json:"termination_grace_period,omitempty"` // from SIGTERM to SIGKILL
}

// Validate checks everything but the name.
func (m Model) Validate() Violations {
	v := m.validate()
	v.Nest("container", m.Container.validate())
	return slices.Concat(v, m.validateArtifact(), m.validateSecrets())
}

// Equal reports whether both would run the same thing, whichever defaults they spell out.
func (r Runtime) Equal(other Runtime) bool { return bytes.Equal(r.canonical(), other.canonical()) }

func (r Runtime) canonical() []byte {
	c := &r.Container
	c.MetricsRoute = cmp.Or(c.MetricsRoute, DefaultMetricsRoute)
	c.TerminationGracePeriod = Duration(c.GracePeriod())
	c.Port, c.Artifact, c.Secrets = c.ImagePort(), new(c.artifactOptions()), new(c.SecretUses())
	data, _ := json.Marshal(r) // strings and numbers always encode
	return data
}

// ImagePort returns the port on which the server listens inside its container.
func (c Container) ImagePort() int { return cmp.Or(c.Port, DefaultPort) }

// GracePeriod returns how long the server has to exit after SIGTERM.
func (c Container) GracePeriod() time.Duration {
	return c.TerminationGracePeriod.Or(DefaultGracePeriod)
}

// Routes are the paths at which one deployment's replicas answer.
type Routes struct {
	Health     string
	Predict    string // empty when Invoke is set
	Metrics    string
	OpenAIBase string // empty serves no OpenAI routes
	Invoke     bool   // every path is open to callers
}

// Routes fills in Vertex AI's default routes, which name the deployment.
func (c Container) Routes(deployment Name) Routes {
	base := "/v1/endpoints/" + deployment.Parent().ID() + "/deployedModels/" + deployment.ID()
	r := Routes{
		Health:     cmp.Or(c.HealthRoute, base),
		Metrics:    cmp.Or(c.MetricsRoute, DefaultMetricsRoute),
		OpenAIBase: c.OpenAIBase,
		Invoke:     c.InvokeRoutePrefix != "",
	}
	if !r.Invoke {
		r.Predict = cmp.Or(c.PredictRoute, base+":predict")
	}
	return r
}

// imagePattern catches the plain mistakes. A pool applies its engine's whole grammar.
var imagePattern = newPattern(`^[\w.:\[\]-]+(/[\w.-]+)*(:[\w.-]+)?(@[a-z0-9]+:[0-9a-f]+)?$`)

func (c Container) validate() (v Violations) {
	if len(c.Command) > 0 && c.Command[0] == "" {
		v.Add("command[0]", "must not be empty: it names the program to run")
	} else if len(c.Command) == 0 && c.Image == "" {
		v.addGiven("command", "image", "is required: it names the program to run")
	}
	if c.Image != "" && !imagePattern.MatchString(c.Image) {
		v.Add("image", "%.200q does not have the form [REGISTRY/]NAME[:TAG][@DIGEST]", c.Image)
	}
	v.Check("port", checkRange(c.ImagePort(), 1, math.MaxUint16))
	if c.Port != 0 && c.Image == "" {
		v.addGiven("port", "image", "needs image: a process is given a free port in AIP_HTTP_PORT")
	}
	v.Check("shared_memory_size_mb", checkRange(cmp.Or(c.SharedMemorySizeMB, 1), 1, MaxSharedMemoryMB))
	if c.SharedMemorySizeMB != 0 && c.Image == "" {
		v.addGiven("shared_memory_size_mb", "image", "needs image: a process uses the host's shared memory")
	}
	v.Check("command", checkArguments(c.Command))
	v.Check("args", checkArguments(c.Args))
	v.Check("env", checkEnv(c.Env))
	v.Check("health_route", checkRoute(c.HealthRoute))
	v.Check("predict_route", checkRoute(c.PredictRoute))
	v.Check("metrics_route", checkRoute(c.MetricsRoute))
	v.Check("openai_base", checkRoute(c.OpenAIBase))
	if c.InvokeRoutePrefix != "" && c.InvokeRoutePrefix != InvokeAll {
		v.Add("invoke_route_prefix", "must be %q", InvokeAll)
	}
	if c.InvokeRoutePrefix != "" && c.PredictRoute != "" {
		v.Add("invoke_route_prefix", "cannot be set together with predict_route")
	}
	v.Nest("startup_probe", c.StartupProbe.validate())
	v.Nest("health_probe", c.HealthProbe.validate())
	v.Nest("liveness_probe", c.LivenessProbe.validate())
	v.Check("termination_grace_period", c.TerminationGracePeriod.checkAtMost(MaxGracePeriod))
	return v
}

func checkArguments(args []string) error {
	for _, arg := range args {
		if strings.ContainsRune(arg, 0) {
			return errors.New("must not contain a NUL character")
		}
	}
	return nil
}

// checkRoute accepts only what can stand in a request line as it is.
func checkRoute(route string) error {
	if route == "" {
		return nil
	}
	_, err := url.ParseRequestURI(route)
	if err != nil || !IsPrintable(route) || strings.Contains(route, "#") || route[0] != '/' {
		return fmt.Errorf(`%.80q is not a URL path: start it with "/", and percent-encode spaces and other special characters`, route)
	}
	return nil
}
