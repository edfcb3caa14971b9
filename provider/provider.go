// Package provider is Ebb's Terraform provider.
package provider

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// New returns a factory for the provider.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return ebbProvider{version} }
}

type ebbProvider struct{ version string }

// session is what the resources share during one plan or apply.
type session struct {
	client            *client.Client // nil while the address or token is unknown
	project, location types.String   // the defaults
	forecast          forecast
	siblings          siblings
}

// online reports whether the controller can be called, which it cannot while its address or token is unknown.
func (s *session) online() bool { return s != nil && s.client != nil }

// Why something cannot be read at plan.
var (
	errOffline   = errors.New("the provider's address or token" + unknownAdvice)
	errNoDefault = errors.New("the provider's project or location" + unknownAdvice)
)

const unknownAdvice = " is unknown until apply. Apply what it comes from first, or name that in a data source's depends_on, which puts the read off"

func (p ebbProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "ebb", p.version
}

func (ebbProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Serves models on your own machines, scales them with demand, and takes them to zero when idle.",
		Attributes: map[string]schema.Attribute{
			"address": schema.StringAttribute{
				Optional:            true,
				MarkdownDescription: "The controller's URL. Defaults to `" + client.AddressVariable + "`, and then to `" + client.DefaultAddress + "`.",
				Validators: []validator.String{stringRule(func(s string) error {
					_, err := client.ParseAddress(s)
					return err
				})},
			},
			"token": schema.StringAttribute{
				Optional: true, Sensitive: true,
				MarkdownDescription: "A bearer token. Defaults to `" + client.TokenVariable + "`, and then to the identity of a run in Terraform Cloud or GitHub Actions.",
			},
			"project": schema.StringAttribute{
				Optional: true, Validators: []validator.String{stringRule(ebb.KindProject.CheckID)},
				MarkdownDescription: "The project of new resources that name none. Defaults to `" + ebb.DefaultProject + "`.",
			},
			"location": schema.StringAttribute{
				Optional: true, Validators: []validator.String{stringRule(ebb.KindLocation.CheckID)},
				MarkdownDescription: "The location of new resources that name none. Defaults to `" + ebb.DefaultLocation + "`.",
			},
		},
	}
}

func (ebbProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var config struct {
		Address  types.String `tfsdk:"address"`
		Token    types.String `tfsdk:"token"`
		Project  types.String `tfsdk:"project"`
		Location types.String `tfsdk:"location"`
	}
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	s := &session{
		project:  cmp.Or(config.Project, types.StringValue(ebb.DefaultProject)),
		location: cmp.Or(config.Location, types.StringValue(ebb.DefaultLocation)),
	}
	resp.ResourceData, resp.DataSourceData, resp.ListResourceData, resp.EphemeralResourceData = s, s, s, s
	if config.Address.IsUnknown() || config.Token.IsUnknown() {
		return // the controller is made in the same apply; new resources can be planned without it
	}

	// The environment is read here, because a plan and its apply are given different identities.
	address, err := cmp.Or(config.Address.ValueString(), os.Getenv(client.AddressVariable), client.DefaultAddress), error(nil)
	if token := config.Token.ValueString(); token != "" {
		s.client, err = client.New(address, token)
	} else {
		s.client, err = client.FromEnvironment(address)
	}
	if errors.Is(err, client.ErrNoToken) {
		resp.Diagnostics.AddAttributeError(path.Root("token"), "Missing token",
			"Set "+client.TokenVariable+" or the provider's token. The controller writes an admin token to admin-token in its data folder: "+
				"export "+client.TokenVariable+"=$(cat ~/.ebb/admin-token)\n\n"+
				"With an ebb_trust_rule, set TFC_WORKLOAD_IDENTITY_AUDIENCE in Terraform Cloud, or permit id-token: write in GitHub Actions.")
	} else if err != nil {
		resp.Diagnostics.AddError("Invalid provider settings", err.Error())
	}
}

// resourceTypes lists the resources. Each gets an identity, imports and a list resource from served.
var resourceTypes = []func() managed{
	newModelResource,
	newEndpointResource,
	newAutoscalingSpecResource,
	newDeployedModelResource,
	newTrafficSplitResource,
	newPoolResource,
	newProjectResource,
	newQuotaResource,
	newBatchJobResource,
	newSecretResource,
	newAPIKeyResource,
	newTrustRuleResource,
}

func (ebbProvider) Resources(context.Context) []func() resource.Resource {
	return convertAll(resourceTypes, func(build func() managed) func() resource.Resource {
		return func() resource.Resource { return served{build()} }
	})
}

func (ebbProvider) ListResources(context.Context) []func() list.ListResource {
	return convertAll(resourceTypes, func(build func() managed) func() list.ListResource {
		return func() list.ListResource { return served{build()} }
	})
}

func (ebbProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{newEphemeralKey}
}

func (ebbProvider) DataSources(context.Context) []func() datasource.DataSource {
	return slices.Concat(
		lookups(newModelResource),
		lookups(newEndpointResource),
		lookups(newAutoscalingSpecResource),
		lookups(newDeployedModelResource),
		lookups(newPoolResource, ebb.KindPool.Name("", ebb.BuiltInPool)),
		[]func() datasource.DataSource{newMachineTypesDataSource, newUsageDataSource},
	)
}
