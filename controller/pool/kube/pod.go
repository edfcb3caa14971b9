package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The labels of every Pod.
const (
	InstallationLabel = ebb.PodLabelPrefix + "installation"
	PoolLabel         = ebb.PodLabelPrefix + "pool"
	ReplicaLabel      = ebb.PodLabelPrefix + "replica"
	// IdentityLabel says whether its pool grants a cloud identity. A NetworkPolicy keeps the others from the metadata service.
	IdentityLabel = ebb.PodLabelPrefix + "cloud-identity"
	// DeploymentLabel holds the deployed model's ID. The annotation with the same key holds its full name.
	DeploymentLabel = ebb.PodLabelPrefix + "deployed-model"

	termsAnnotation = ebb.PodLabelPrefix + "terms"
)

const (
	serverContainer  = "server"
	sidecarContainer = "ebb"
	fetchContainer   = "fetch"

	artifactVolume = "artifact"
	fetchDir       = "/artifact"
	// ebbUser is nobody in particular: the user of images that have no accounts.
	ebbUser = 65532
	// maxPodBytes leaves room for a Pod's status within etcd's 1.5 MiB, beyond which the API server only reports an internal error.
	maxPodBytes = 1 << 20
)

// terms is what a controller needs to know about a Pod that another one made.
type terms struct {
	Port     int               `json:"port"`
	Cores    float64           `json:"cores"`
	MemoryMB int64             `json:"memory_mb"`
	HasGPU   bool              `json:"has_gpu,omitempty"`
	Artifact string            `json:"artifact,omitempty"`
	Exporter *ebb.DCGMExporter `json:"exporter,omitempty"`
	Pending  ebb.Duration      `json:"pending_timeout"`
	Drain    ebb.Duration      `json:"drain_timeout"`
	Grace    ebb.Duration      `json:"grace_period"`
	Deadline time.Time         `json:"deadline,omitzero"`
}

func termsOf(pod *core.Pod) terms {
	t := terms{Port: ebb.DefaultPort, Cores: 1}
	_ = json.Unmarshal([]byte(pod.Annotations[termsAnnotation]), &t) // a Pod that someone has edited can still be stopped
	return t
}

// plan is a Pod in the making.
type plan struct {
	pool.Spec
	settings *ebb.KubernetesPool
	model    ebb.Container
	artifact ebb.Artifact
	terms    terms
}

// newPod returns a replica's Pod, or else why the pool could never run it.
func newPod(name, installation string, spec pool.Spec) (*core.Pod, error) {
	p := plan{Spec: spec, settings: spec.Settings.Kubernetes, model: spec.Version.Container}
	var err error
	if p.artifact, err = spec.Version.ArtifactIn(spec.Pool); err != nil {
		return nil, fmt.Errorf("artifact_uri: %w", err)
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	p.terms = terms{
		Port: p.model.ImagePort(), Cores: p.Machine.VCPUs, MemoryMB: int64(p.Machine.MemoryGB * 1024), HasGPU: p.Machine.HasGPU(),
		Artifact: p.artifact.URI, Exporter: p.settings.DCGMExporter, Deadline: p.Deadline, Grace: ebb.Duration(p.model.GracePeriod()),
		Pending: ebb.Duration(p.settings.PendingTimeout.Or(ebb.DefaultPendingTimeout)), Drain: ebb.Duration(p.settings.DrainTimeout.Or(ebb.DefaultDrainTimeout)),
	}
	written, err := json.Marshal(p.terms)
	if err != nil {
		return nil, err
	}
	server, err := p.server()
	if err != nil {
		return nil, err
	}
	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name: name,
			Labels: merge(p.settings.Labels, ebb.Labels{
				InstallationLabel: installation, PoolLabel: p.Pool, ReplicaLabel: p.ID, DeploymentLabel: p.Deployment.ID(),
				IdentityLabel: strconv.FormatBool(p.Settings.GrantsCloudIdentity()),
			}),
			Annotations: merge(p.settings.Annotations, ebb.Labels{DeploymentLabel: string(p.Deployment), termsAnnotation: string(written)}),
		},
		Spec: core.PodSpec{
			Containers:                    []core.Container{server},
			InitContainers:                []core.Container{p.sidecar()},
			RestartPolicy:                 core.RestartPolicyNever, // the reconciler replaces it, and says why
			ShareProcessNamespace:         new(true),               // for the sidecar to read the server's CPU time
			TerminationGracePeriodSeconds: new(seconds(p.terms.Drain.Std() + p.terms.Grace.Std())),
			ServiceAccountName:            p.settings.ServiceAccount,
			AutomountServiceAccountToken:  new(p.settings.MountToken),
			EnableServiceLinks:            new(false),
			PriorityClassName:             p.settings.PriorityClass,
			SecurityContext:               &core.PodSecurityContext{SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault}},
		},
	}
	if p.settings.RuntimeClass != "" {
		pod.Spec.RuntimeClassName = &p.settings.RuntimeClass
	}
	if !p.Deadline.IsZero() {
		pod.Spec.ActiveDeadlineSeconds = new(seconds(time.Until(p.Deadline)))
	}
	for _, secret := range p.settings.ImagePullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, core.LocalObjectReference{Name: secret})
	}
	p.addVolumes(&pod.Spec)
	p.place(&pod.Spec)
	if size := pod.Size(); size > maxPodBytes {
		return nil, fmt.Errorf("its Pod would take %d bytes, and the limit is %d. Put large arguments and variables in a file", size, maxPodBytes)
	}
	return pod, nil
}

func merge(groups ...ebb.Labels) ebb.Labels {
	all := ebb.Labels{}
	for _, group := range groups {
		maps.Copy(all, group)
	}
	return all
}

func (p plan) check() error {
	claimed := slices.ContainsFunc(slices.Collect(maps.Values(p.settings.VolumeClaims)), func(dir string) bool {
		return strings.HasPrefix(path.Clean(p.artifact.Path)+"/", path.Clean(dir)+"/")
	})
	switch port := p.model.ImagePort(); {
	case p.model.Image == "":
		return errors.New("a Pod needs an image, and the model has none. Set container.image")
	case p.Machine.GPUMillis > 0:
		return errors.New("a Pod gets whole GPUs. Leave gpu_share out, and let the cluster's device plugin share them")
	case port == sidecar.WitnessPort || port == sidecar.ControlPort:
		return fmt.Errorf("port %d is taken by Ebb's sidecar. Choose another container.port", port)
	case p.artifact.Scheme == ebb.SchemeFile && !claimed:
		return fmt.Errorf("%s is in none of the pool's volume_claims. Add its claim, or give the pool another source in container.artifact.pool_uris",
			p.artifact.URI)
	}
	_, err := docker.ImageName(p.model.Image)
	return err
}

// literal keeps Kubernetes from expanding $(NAME) in what has been expanded already.
func literal(s string) string { return strings.ReplaceAll(s, "$", "$$") }

func literals(all []string) (out []string) {
	for _, s := range all {
		out = append(out, literal(s))
	}
	return out
}

func (p plan) storageURI() string {
	switch {
	case p.artifact.Downloaded():
		return path.Join(docker.ArtifactDir, sidecar.Target(p.artifact))
	case p.artifact.Scheme == ebb.SchemeFile:
		return p.artifact.Path
	}
	return p.artifact.URI
}

func (p plan) server() (core.Container, error) {
	env, err := p.model.Environ(ebb.Placed{
		Deployment: p.Deployment, Machine: p.Machine, Port: p.terms.Port, StorageURI: p.storageURI(), SecretsDir: docker.SecretsDir,
	})
	if err != nil {
		return core.Container{}, err
	}
	command, commandErr := env.ExpandAll(p.model.Command)
	args, argsErr := env.ExpandAll(p.model.Args)
	c := core.Container{
		Name: serverContainer, Image: p.model.Image, Command: literals(command), Args: literals(args),
		Ports:           []core.ContainerPort{{Name: "http", ContainerPort: int32(p.terms.Port)}},
		Resources:       p.resources(),
		SecurityContext: &core.SecurityContext{AllowPrivilegeEscalation: new(false)},
		Lifecycle:       &core.Lifecycle{PreStop: &core.LifecycleHandler{HTTPGet: httpGet(sidecar.ControlPort, sidecar.HoldRoute+p.ID)}},
	}
	for _, e := range env {
		c.Env = append(c.Env, core.EnvVar{Name: e.Name, Value: literal(e.Value)})
	}
	if !p.terms.HasGPU {
		// CUDA's images ask for every GPU, and get them where NVIDIA's runtime is the node's default.
		c.Env = append(c.Env, core.EnvVar{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"})
	}
	return c, cmp.Or(commandErr, argsErr, p.addProbes(&c, env))
}

// compute returns a share of the machine's CPU and memory.
func (p plan) compute(share float64) core.ResourceList {
	return core.ResourceList{
		core.ResourceCPU:    *resource.NewMilliQuantity(int64(p.terms.Cores*share*1000), resource.DecimalSI),
		core.ResourceMemory: *resource.NewQuantity(int64(float64(p.terms.MemoryMB)*share)<<20, resource.BinarySI),
	}
}

func (p plan) resources() core.ResourceRequirements {
	r := core.ResourceRequirements{Limits: p.compute(1), Requests: p.compute(p.settings.RequestShare(p.Machine))}
	if p.Machine.GPUs > 0 {
		r.Limits[p.accelerator()] = *resource.NewQuantity(int64(p.Machine.GPUs), resource.DecimalSI)
	}
	return r
}

// ebbContainer runs ebb with no rights at all.
func (p plan) ebbContainer(name string, args ...string) core.Container {
	return core.Container{
		Name: name, Image: p.settings.EbbImage, Args: literals(args), TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &core.SecurityContext{
			RunAsUser: new(int64(ebbUser)), RunAsNonRoot: new(true), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}},
		},
	}
}

func (p plan) sidecar() core.Container {
	args := []string{"pod", "attend", "--replica", p.ID, "--server-port", strconv.Itoa(p.terms.Port), "--hold", p.terms.Drain.String()}
	if !p.Deadline.IsZero() {
		args = append(args, "--deadline", p.Deadline.UTC().Format(time.RFC3339))
	}
	c := p.ebbContainer(sidecarContainer, args...)
	c.RestartPolicy = new(core.ContainerRestartPolicyAlways) // so it starts before the server, and stops after it
	c.Resources = core.ResourceRequirements{
		Requests: core.ResourceList{core.ResourceCPU: resource.MustParse("10m"), core.ResourceMemory: resource.MustParse("32Mi")},
		Limits:   core.ResourceList{core.ResourceCPU: resource.MustParse("1"), core.ResourceMemory: resource.MustParse("128Mi")},
	}
	return c
}

// fetch gets the server's own CPU and memory, which are booked already and idle until it is done.
func (p plan) fetch() core.Container {
	args := []string{"pod", "fetch", "--into", fetchDir}
	for _, pattern := range p.artifact.Exclude {
		args = append(args, "--exclude="+pattern)
	}
	c := p.ebbContainer(fetchContainer, append(args, p.artifact.URI)...)
	c.Resources = core.ResourceRequirements{Limits: p.compute(1), Requests: p.compute(p.settings.RequestShare(p.Machine))}
	c.VolumeMounts = []core.VolumeMount{{Name: artifactVolume, MountPath: fetchDir}}
	if name := p.settings.ArtifactSecret; name != "" {
		c.EnvFrom = []core.EnvFromSource{{SecretRef: &core.SecretEnvSource{LocalObjectReference: core.LocalObjectReference{Name: name}}}}
	}
	return c
}

func (p plan) addVolumes(pod *core.PodSpec) {
	mount := func(source core.VolumeSource, at core.VolumeMount) {
		pod.Volumes = append(pod.Volumes, core.Volume{Name: at.Name, VolumeSource: source})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, at)
	}
	if p.artifact.Downloaded() {
		pod.InitContainers = slices.Insert(pod.InitContainers, 0, p.fetch())
		mount(core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{}},
			core.VolumeMount{Name: artifactVolume, MountPath: docker.ArtifactDir, SubPath: sidecar.FilesDir, ReadOnly: true})
	}
	if mb := int64(p.model.SharedMemorySizeMB); mb > 0 {
		mount(core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory, SizeLimit: resource.NewQuantity(mb<<20, resource.BinarySI)}},
			core.VolumeMount{Name: "shm", MountPath: "/dev/shm"})
	}
	for i, claim := range slices.Sorted(maps.Keys(p.settings.VolumeClaims)) {
		mount(core.VolumeSource{PersistentVolumeClaim: &core.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: true}},
			core.VolumeMount{Name: "claim-" + strconv.Itoa(i), MountPath: p.settings.VolumeClaims[claim], ReadOnly: true})
	}
}
