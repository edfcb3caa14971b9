package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/moby/moby/api/types/registry"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/kube/sidecar"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// secretGate keeps a Pod from being scheduled until its Secret exists. A pull without it would be refused for good.
const secretGate = ebb.PodLabelPrefix + "secret"

// addSecrets has a Pod take its model's secrets from a Secret of the same name, which it returns. Nil means it needs none.
func addSecrets(pod *core.Pod, spec pool.Spec) (*core.Secret, error) {
	uses, server := spec.Version.Container.SecretUses(), &pod.Spec.Containers[0]
	if spec.PrivateImage {
		// The node would run its copy for any Pod. This has the registry check each one's right to it.
		server.ImagePullPolicy = core.PullAlways
	}
	if len(uses.Names()) == 0 {
		return nil, nil
	}
	own := core.LocalObjectReference{Name: pod.Name}
	secret := &core.Secret{ObjectMeta: meta.ObjectMeta{Name: pod.Name, Labels: pod.Labels}, Immutable: new(true), Data: map[string][]byte{}}
	put := func(value string) (key string) {
		key = fmt.Sprint("value-", len(secret.Data))
		secret.Data[key] = []byte(value)
		return key
	}
	variable := func(name, value string) core.EnvVar {
		return core.EnvVar{Name: name, ValueFrom: &core.EnvVarSource{SecretKeyRef: &core.SecretKeySelector{LocalObjectReference: own, Key: put(value)}}}
	}

	for _, e := range uses.Environ(spec.Secrets) {
		server.Env = append(server.Env, variable(e.Name, e.Value))
	}
	if len(uses.Files) > 0 {
		volume := &core.SecretVolumeSource{SecretName: own.Name, DefaultMode: new(int32(0o444))}
		for _, file := range slices.Sorted(maps.Keys(uses.Files)) {
			volume.Items = append(volume.Items, core.KeyToPath{Key: put(string(spec.Secrets[uses.Files[file]])), Path: file})
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: "secrets", VolumeSource: core.VolumeSource{Secret: volume}})
		server.VolumeMounts = append(server.VolumeMounts, core.VolumeMount{Name: "secrets", MountPath: docker.SecretsDir, ReadOnly: true})
	}
	if first := &pod.Spec.InitContainers[0]; first.Name == fetchContainer && uses.Download != "" {
		first.Env = append(first.Env,
			core.EnvVar{Name: sidecar.SecretNameVariable, Value: string(uses.Download)}, variable(sidecar.SecretVariable, string(spec.Secrets[uses.Download])))
	}
	if uses.ImagePull != "" {
		config, err := dockerConfig(server.Image, spec.Secrets.Credential(uses.ImagePull))
		if err != nil {
			return nil, err
		}
		secret.Type, secret.Data[core.DockerConfigJsonKey] = core.SecretTypeDockerConfigJson, config
		pod.Spec.ImagePullSecrets = slices.Insert(pod.Spec.ImagePullSecrets, 0, own)
	}
	size := 0
	for _, value := range secret.Data {
		size += len(value)
	}
	if size > core.MaxSecretSize {
		return nil, fmt.Errorf("its secrets take %d bytes together, and Kubernetes allows %d. Give the model fewer or smaller ones", size, core.MaxSecretSize)
	}
	pod.Spec.SchedulingGates = []core.PodSchedulingGate{{Name: secretGate}}
	return secret, nil
}

func awaitsSecret(pod *core.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, core.PodSchedulingGate{Name: secretGate})
}

// dockerConfig returns a config.json with a login for one image's repository.
func dockerConfig(image string, c ebb.Credential) ([]byte, error) {
	login, err := docker.Login(c)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Auths map[string]registry.AuthConfig `json:"auths"`
	}{map[string]registry.AuthConfig{docker.Repository(image): login}})
}

// createWith makes a Pod and then its Secret, if it has one. The Pod owns that, so the cluster deletes both together
// and the controller needs no right to read, change or delete any Secret. After an error, unsure says that the Pod may exist.
func (c client) createWith(ctx context.Context, pod *core.Pod, secret *core.Secret) (unsure bool, err error) {
	if secret == nil {
		err = c.create(ctx, pod)
		return err != nil && mayHaveWorked(err), err
	}
	reply, err := c.call(ctx, c.rest.Post().Body(pod))
	if err != nil {
		return mayHaveWorked(err) || apierrors.IsAlreadyExists(err), err
	}
	var made core.Pod
	if err := runtime.DecodeInto(serializer.NewCodecFactory(scheme()).UniversalDeserializer(), reply, &made); err != nil {
		return true, err
	}
	secret.OwnerReferences = []meta.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: made.Name, UID: made.UID}}
	if _, err := c.send(ctx, c.rest.Post().Resource("secrets").Body(secret)); err != nil {
		return true, err
	}
	// By name, because a queueing system may have added a gate of its own.
	open := fmt.Appendf(nil, `{"spec": {"schedulingGates": [{"name": %q, "$patch": "delete"}]}}`, secretGate)
	_, err = c.call(ctx, c.rest.Patch(types.StrategicMergePatchType).Name(pod.Name).Body(open))
	return true, err
}
