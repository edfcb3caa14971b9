package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type modelState struct {
	located
	described
	Container   containerState `tfsdk:"container"`
	ArtifactURI string         `tfsdk:"artifact_uri"`
	VersionName ebb.Name       `tfsdk:"version_name"`
}

type containerState struct {
	Image                  string               `tfsdk:"image"`
	Command                []string             `tfsdk:"command"`
	Args                   []string             `tfsdk:"args"`
	Env                    map[string]string    `tfsdk:"env"`
	Secrets                *secretUsesState     `tfsdk:"secrets"`
	Port                   int                  `tfsdk:"port"`
	SharedMemorySizeMB     int                  `tfsdk:"shared_memory_size_mb"`
	Artifact               *artifactState       `tfsdk:"artifact"`
	HealthRoute            string               `tfsdk:"health_route"`
	PredictRoute           string               `tfsdk:"predict_route"`
	MetricsRoute           string               `tfsdk:"metrics_route"`
	OpenAIBase             string               `tfsdk:"openai_base"`
	InvokeRoutePrefix      string               `tfsdk:"invoke_route_prefix"`
	StartupProbe           *probeState          `tfsdk:"startup_probe"`
	HealthProbe            *probeState          `tfsdk:"health_probe"`
	LivenessProbe          *probeState          `tfsdk:"liveness_probe"`
	TerminationGracePeriod timetypes.GoDuration `tfsdk:"termination_grace_period"`
}

type artifactState struct {
	Exclude     []string          `tfsdk:"exclude"`
	PoolURIs    map[string]string `tfsdk:"pool_uris"`
	PassThrough bool              `tfsdk:"pass_through"`
}

type probeState struct {
	Exec             []string             `tfsdk:"exec"`
	HTTPGet          string               `tfsdk:"http_get"`
	TCPSocket        bool                 `tfsdk:"tcp_socket"`
	GRPC             *grpcProbeState      `tfsdk:"grpc"`
	InitialDelay     timetypes.GoDuration `tfsdk:"initial_delay"`
	Period           timetypes.GoDuration `tfsdk:"period"`
	Timeout          timetypes.GoDuration `tfsdk:"timeout"`
	FailureThreshold int                  `tfsdk:"failure_threshold"`
	SuccessThreshold int                  `tfsdk:"success_threshold"`
}

type grpcProbeState struct {
	Service string `tfsdk:"service"`
}

func newModelResource() managed {
	r := &document[modelState, ebb.Model]{
		base: base[modelState]{
			typeName: "ebb_model", schema: modelSchema(), kind: ebb.KindModel,
			validate: func(m modelState) ebb.Violations { return m.toAPI().Validate() },
		},
		toAPI: modelState.toAPI, fromAPI: modelFromAPI,
		create: func(m modelState) (client.Call, ebb.Name) { return createIn(m.located, ebb.KindModel, m.toAPI()) },
	}
	// A change that adds no version must not look like one to the deployments. The controller is asked which it is.
	r.plan = func(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
		if !r.online() || req.State.Raw.IsNull() || req.Plan.Raw.IsNull() ||
			known(resp.Plan.Raw, "version_name") || !known(resp.Plan.Raw, "container", "artifact_uri") {
			return
		}
		plan, ok := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics)
		if !ok {
			return
		}
		after, err := client.Do[ebb.Model](ctx, r.client, client.Update(idOf(req.State.Raw), ebb.Model{Runtime: plan.toAPI().Runtime}).Validated())
		if err != nil {
			r.failCheck(&resp.Diagnostics, req.Config.Raw, err)
		} else if string(after.VersionName) == stringAt(req.State.Raw, "version_name") {
			resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("version_name"), after.VersionName)...)
		}
	}
	return r
}

func modelSchema() schema.Schema {
	container := optionalObject("How to start the server, and where it answers.", attributes{
		"image":                 optionalString("A container image, which is pulled if the host lacks it. Without one, `command` runs as a process."),
		"port":                  optionalCount(fmt.Sprintf("The port on which the image listens, passed as `AIP_HTTP_PORT`. Defaults to %d.", ebb.DefaultPort)),
		"shared_memory_size_mb": optionalCount("The size of the container's `/dev/shm`, which counts against its memory. Defaults to Docker's 64."),
		"artifact": optionalObject("How the server gets the files at `artifact_uri`.", attributes{
			"exclude":      optionalStrings("Files and folders that are not downloaded, such as `*.bin` or `original/`."),
			"pool_uris":    optionalMap(types.StringType, "Another source for the replicas in each of these pools, by the pool's name."),
			"pass_through": optionalBool("Passes the URI itself as `AIP_STORAGE_URI`, and downloads and mounts nothing."),
		}),
		"command": optionalStrings("The program and its first arguments. The program is an absolute path or is found on `PATH`. " +
			"It replaces an image's entrypoint. " +
			"`$(NAME)` expands to an `AIP_*` variable or one from `env`; `$$(NAME)` is left as `$(NAME)`."),
		"args": optionalStrings("More arguments, expanded like `command`."),
		"env": optionalMap(types.StringType,
			"Environment variables. Values are expanded like `command`, and may refer to each other. They are stored as plain text; see `secrets`."),
		"secrets":       secretUsesAttribute(),
		"health_route":  optionalString("The path that answers 200 when the server is ready. Passed as `AIP_HEALTH_ROUTE`, with Vertex AI's default."),
		"predict_route": optionalString("The path that takes predictions. Passed as `AIP_PREDICT_ROUTE`, with Vertex AI's default."),
		"metrics_route": optionalString("The path of the server's Prometheus metrics. Defaults to `" + ebb.DefaultMetricsRoute + "`."),
		"openai_base":   optionalString("Where the server has OpenAI's routes, such as `/v1`. Setting it serves them under the endpoint's URL."),
		"invoke_route_prefix": optionalString("`" + ebb.InvokeAll + "` opens every path of the server under the endpoint's `/invoke`. " +
			"It needs a dedicated endpoint and excludes `predict_route`."),
		"startup_probe": probeAttribute("Must pass before the health probe begins. It is polled rapidly. " +
			"With `failure_threshold` set, a replica that has not passed after that many periods is replaced."),
		"health_probe": probeAttribute("Decides whether a replica gets traffic; failing it restarts nothing. " +
			"Defaults to a GET of `health_route` every 10 s, with 10 s to answer and four failures allowed."),
		"liveness_probe": probeAttribute("Replaces a replica that fails it. It begins once the replica has been ready. " +
			"Defaults to four failed connections 10 s apart, or to none if the health probe is a command."),
		"termination_grace_period": optionalPeriod("How long the server has between SIGTERM and SIGKILL. Defaults to `30s`; at most `1h`."),
	})
	container.Optional, container.Required = false, true

	return schema.Schema{
		MarkdownDescription: "A model server. A change to `container` or `artifact_uri` adds a version, which deployments roll out in place.",
		Attributes: merge(locatedAttributes(ebb.KindModel), describedAttributes(), attributes{
			"container": container,
			"artifact_uri": optionalString("The model's files, whose path is passed as `AIP_STORAGE_URI`. " +
				"`gs://BUCKET/PATH`, `s3://BUCKET/PATH` and `hf://OWNER/REPO@REVISION` are downloaded once for each host. " +
				"`file://` and an absolute path on the host is used in place."),
			"version_name": resultString("The full name of the latest version, for `ebb_deployed_model`."),
		}),
	}
}

func probeAttribute(doc string) schema.SingleNestedAttribute {
	return optionalObject(doc+" Set one of `exec`, `http_get`, `tcp_socket` and `grpc`.", attributes{
		"exec":       optionalStrings("A command that exits with 0."),
		"http_get":   optionalString("A path that answers 200."),
		"tcp_socket": optionalBool("Passes when the port accepts a connection."),
		"grpc": optionalObject("Passes when gRPC's health service on the port says `SERVING`.", attributes{
			"service": optionalString("The service to ask about. Defaults to the whole server."),
		}),
		"initial_delay":     optionalDelay("The wait before the first check. Defaults to none."),
		"period":            optionalPeriod("The time between checks. Defaults to `10s`."),
		"timeout":           optionalPeriod("How long one check may take. Defaults to `1s`."),
		"failure_threshold": optionalCount("Failures in a row that fail the probe. Defaults to 3."),
		"success_threshold": optionalCount("Passes in a row that pass the probe. Defaults to 1."),
	})
}

func (m modelState) toAPI() ebb.Model {
	c := m.Container
	return ebb.Model{Metadata: ebb.Metadata(m.described), Runtime: ebb.Runtime{ArtifactURI: m.ArtifactURI, Container: ebb.Container{
		Image: c.Image, Command: c.Command, Args: c.Args, Env: ebb.EnvFrom(c.Env), Secrets: (*ebb.SecretUses)(c.Secrets),
		Port: c.Port, SharedMemorySizeMB: c.SharedMemorySizeMB, Artifact: (*ebb.ArtifactOptions)(c.Artifact),
		HealthRoute: c.HealthRoute, PredictRoute: c.PredictRoute, MetricsRoute: c.MetricsRoute,
		OpenAIBase: c.OpenAIBase, InvokeRoutePrefix: c.InvokeRoutePrefix,
		StartupProbe:           convert(c.StartupProbe, probeState.toAPI),
		HealthProbe:            convert(c.HealthProbe, probeState.toAPI),
		LivenessProbe:          convert(c.LivenessProbe, probeState.toAPI),
		TerminationGracePeriod: toDuration(c.TerminationGracePeriod),
	}}}
}

func modelFromAPI(m ebb.Model) modelState {
	c, env := m.Container, map[string]string{}
	for _, e := range c.Env {
		env[e.Name] = e.Value
	}
	return modelState{
		located: locate(m.Name), described: described(m.Metadata), ArtifactURI: m.ArtifactURI, VersionName: m.VersionName,
		Container: containerState{
			Image: c.Image, Command: c.Command, Args: c.Args, Env: env, Secrets: (*secretUsesState)(c.Secrets),
			Port: c.Port, SharedMemorySizeMB: c.SharedMemorySizeMB, Artifact: (*artifactState)(c.Artifact),
			HealthRoute: c.HealthRoute, PredictRoute: c.PredictRoute, MetricsRoute: c.MetricsRoute,
			OpenAIBase: c.OpenAIBase, InvokeRoutePrefix: c.InvokeRoutePrefix,
			StartupProbe:           convert(c.StartupProbe, probeFromAPI),
			HealthProbe:            convert(c.HealthProbe, probeFromAPI),
			LivenessProbe:          convert(c.LivenessProbe, probeFromAPI),
			TerminationGracePeriod: fromDuration(c.TerminationGracePeriod),
		},
	}
}

func (p probeState) toAPI() ebb.Probe {
	return ebb.Probe{
		Exec: p.Exec, HTTPGet: p.HTTPGet, TCPSocket: p.TCPSocket, GRPC: (*ebb.GRPCProbe)(p.GRPC),
		InitialDelay: toDuration(p.InitialDelay), Period: toDuration(p.Period), Timeout: toDuration(p.Timeout),
		FailureThreshold: p.FailureThreshold, SuccessThreshold: p.SuccessThreshold,
	}
}

func probeFromAPI(p ebb.Probe) probeState {
	return probeState{
		Exec: p.Exec, HTTPGet: p.HTTPGet, TCPSocket: p.TCPSocket, GRPC: (*grpcProbeState)(p.GRPC),
		InitialDelay: fromDuration(p.InitialDelay), Period: fromDuration(p.Period), Timeout: fromDuration(p.Timeout),
		FailureThreshold: p.FailureThreshold, SuccessThreshold: p.SuccessThreshold,
	}
}
