package vertex

import (
	"cmp"
	"math"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func (c *call) uploadModel(req *pb.UploadModelRequest) (*longrunningpb.Operation, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err != nil {
		return nil, err
	}
	upload, err := toUpload(req.Model)
	if err != nil {
		return nil, err
	}
	if req.ParentModel == "" {
		if err := required("model.display_name", upload.Model.DisplayName); err != nil {
			return nil, err
		}
		m, err := c.service.UploadModel(c.ctx, parent, req.ModelId, upload, c.options())
		return c.done(ebb.VerbUpload, m.VersionName, err)
	}
	name, err := parseModel("parent_model", req.ParentModel)
	if err != nil {
		return nil, err
	}
	if name.Parent() != parent || (req.ModelId != "" && req.ModelId != name.ID()) {
		return nil, ebb.Invalid("parent_model", "is not the model that parent and model_id name")
	}
	m, err := c.service.UploadVersion(c.ctx, name.Base(), upload, c.options())
	return c.done(ebb.VerbUpload, m.VersionName, err)
}

func toUpload(m *pb.Model) (service.Upload, error) {
	if m.GetContainerSpec() == nil {
		return service.Upload{}, ebb.Invalid("model.container_spec", "is required: Ebb has no prebuilt servers. Give image_uri, or a command to run as a process.")
	}
	container, err := toContainer(m.ContainerSpec)
	if m.ArtifactUri != "" {
		container.Artifact = &ebb.ArtifactOptions{PassThrough: true}
	}
	return service.Upload{
		Model: ebb.Model{
			Metadata: ebb.Metadata{DisplayName: m.DisplayName, Description: m.Description, Labels: m.Labels},
			Runtime:  ebb.Runtime{Container: container, ArtifactURI: m.ArtifactUri},
		},
		VersionNotes: ebb.VersionNotes{Description: m.VersionDescription, DeployTimeout: toDuration(m.ContainerSpec.DeploymentTimeout)},
		Aliases:      m.VersionAliases,
	}, err
}

func (c *call) viewModel(field, text string) (service.ModelView, error) {
	name, err := parseModel(field, text)
	if err != nil {
		return service.ModelView{}, err
	}
	return c.service.ViewModel(c.ctx, name)
}

func (c *call) getModel(req *pb.GetModelRequest) (*pb.Model, error) {
	v, err := c.viewModel("name", req.Name)
	if err != nil {
		return nil, err
	}
	return c.showModel(ebb.Name(req.Name), v)
}

// showModel returns a version under a name that says which it is only if the caller's did.
func (c *call) showModel(asked ebb.Name, v service.ModelView) (*pb.Model, error) {
	uses, err := c.usesOfVersions(asked)
	return uses.fromModel(v, asked.Version() != ""), err
}

func (c *call) listModels(req *pb.ListModelsRequest) (*pb.ListModelsResponse, error) {
	parent, err := parseName(ebb.KindLocation, "parent", req.Parent)
	if err != nil {
		return nil, err
	}
	uses, err := c.usesOfVersions(parent)
	if err != nil {
		return nil, err
	}
	models, next, err := list(req, c.orderBy, func(p service.Paging) (ebb.Page[*pb.Model], error) {
		page, err := c.service.ViewModels(c.ctx, parent, p)
		return mapPage(page, func(v service.ModelView) *pb.Model { return uses.fromModel(v, false) }), err
	})
	return &pb.ListModelsResponse{Models: models, NextPageToken: next}, err
}

func (c *call) listModelVersions(req *pb.ListModelVersionsRequest) (*pb.ListModelVersionsResponse, error) {
	name, err := parseModel("name", req.Name)
	if err != nil {
		return nil, err
	}
	uses, err := c.usesOfVersions(name)
	if err != nil {
		return nil, err
	}
	// By name, 10 would come before 2.
	models, next, err := list(req, cmp.Or(req.OrderBy, c.orderBy, "version_create_time"), func(p service.Paging) (ebb.Page[*pb.Model], error) {
		page, err := c.service.ViewVersions(c.ctx, name.Base(), p)
		return mapPage(page, func(v service.ModelView) *pb.Model { return uses.fromModel(v, true) }), err
	})
	return &pb.ListModelVersionsResponse{Models: models, NextPageToken: next}, err
}

var modelFields = map[string]func(to *ebb.Metadata, versionDescription *string, from *pb.Model){
	"display_name":        func(to *ebb.Metadata, _ *string, from *pb.Model) { to.DisplayName = from.DisplayName },
	"description":         func(to *ebb.Metadata, _ *string, from *pb.Model) { to.Description = from.Description },
	"labels":              func(to *ebb.Metadata, _ *string, from *pb.Model) { to.Labels = from.Labels },
	"version_description": func(_ *ebb.Metadata, to *string, from *pb.Model) { *to = from.VersionDescription },
}

func (c *call) updateModel(req *pb.UpdateModelRequest) (*pb.Model, error) {
	name, err := parseModel("model.name", req.Model.GetName())
	if err != nil {
		return nil, err
	}
	setters, err := lookUpMask(req.UpdateMask, req.Model, modelFields)
	if err != nil {
		return nil, err
	}
	v, err := c.service.DescribeVersion(c.ctx, name, ebb.ETag(req.Model.Etag), func(m *ebb.Metadata, versionDescription *string) {
		for _, set := range setters {
			set(m, versionDescription, req.Model)
		}
	}, c.options())
	if err != nil {
		return nil, err
	}
	return c.showModel(name, v)
}

func (c *call) mergeVersionAliases(req *pb.MergeVersionAliasesRequest) (*pb.Model, error) {
	name, err := parseVersion(req.Name)
	if err != nil {
		return nil, err
	}
	v, err := c.service.MergeAliases(c.ctx, name, req.VersionAliases, c.options())
	if err != nil {
		return nil, err
	}
	return c.showModel(name, v)
}

func (c *call) deleteModelVersion(req *pb.DeleteModelVersionRequest) (*longrunningpb.Operation, error) {
	name, err := parseVersion(req.Name)
	if err != nil {
		return nil, err
	}
	v, err := c.service.DeleteVersion(c.ctx, name, c.options())
	return c.done(ebb.VerbDelete, v.Version.Name, err)
}

func (c *call) deleteModel(req *pb.DeleteModelRequest) (*longrunningpb.Operation, error) {
	name, err := parseName(ebb.KindModel, "name", req.Name)
	if err == nil {
		_, err = c.service.DeleteModel(c.ctx, name, c.options())
	}
	return c.done(ebb.VerbDelete, name, err)
}

func parseVersion(text string) (ebb.Name, error) {
	name, err := parseModel("name", text)
	if err == nil && name.Version() == "" {
		err = ebb.Invalid("name", `must end in "@" and a version's ID or alias`)
	}
	return name, err
}

// uses says where each model version is deployed.
type uses map[ebb.Name][]*pb.DeployedModelRef

// usesOfVersions looks through the project that a name lies in.
func (c *call) usesOfVersions(name ebb.Name) (uses, error) {
	read := source[ebb.DeployedModel](func(p service.Paging) (ebb.Page[ebb.DeployedModel], error) {
		return c.service.ListDeployments(c.ctx, ebb.KindProject.Name("", name.Project()), p)
	})
	all, err := read.take(math.MaxInt, "", func(d ebb.DeployedModel) bool { return d.State == ebb.Deployed && onEndpoint(d.Name) })
	found := uses{}
	for _, d := range all.Items {
		found[d.Model] = append(found[d.Model], &pb.DeployedModelRef{Endpoint: string(d.Name.Parent()), DeployedModelId: d.Name.ID()})
	}
	return found, err
}

// onEndpoint tells a deployed model from the deployment that serves a batch job.
func onEndpoint(deployment ebb.Name) bool { return ebb.KindDeployment.Check(deployment) == nil }

func (u uses) fromModel(v service.ModelView, versioned bool) *pb.Model {
	m, version := v.Model, v.Version
	out := &pb.Model{
		Name: string(m.Name), DisplayName: cmp.Or(m.DisplayName, m.Name.ID()), Description: m.Description, Labels: m.Labels,
		Etag: string(m.ETag(version)), CreateTime: fromTime(m.CreateTime), UpdateTime: fromTime(m.UpdateTime),

		VersionId: version.Name.Version(), VersionAliases: m.Aliases.Of(version.Name), VersionDescription: version.Description,
		VersionCreateTime: fromTime(version.CreateTime), VersionUpdateTime: fromTime(version.CreateTime),
		ContainerSpec: fromContainer(version.Container), ArtifactUri: version.ArtifactURI, DeployedModels: u[version.Name],

		// As for Vertex AI's custom models. Clients choose what to deploy with by it.
		SupportedDeploymentResourcesTypes: []pb.Model_DeploymentResourcesType{pb.Model_DEDICATED_RESOURCES},
		SupportedInputStorageFormats:      []string{ebb.FormatJSONL, ebb.FormatCSV},
		SupportedOutputStorageFormats:     []string{ebb.FormatJSONL},
		ModelSourceInfo:                   &pb.ModelSourceInfo{SourceType: pb.ModelSourceInfo_CUSTOM},
	}
	out.ContainerSpec.DeploymentTimeout = fromDuration(version.DeployTimeout)
	if versioned {
		out.Name = string(version.Name)
	}
	return out
}
