package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type endpointState struct {
	located
	described
	Dedicated        *bool                `tfsdk:"dedicated"`
	InferenceTimeout timetypes.GoDuration `tfsdk:"inference_timeout"`
	MaxRequestBytes  int                  `tfsdk:"max_request_bytes"`
	URL              string               `tfsdk:"url"`
}

func newEndpointResource() managed {
	r := &document[endpointState, ebb.Endpoint]{
		base: base[endpointState]{
			typeName: "ebb_endpoint", schema: endpointSchema(), kind: ebb.KindEndpoint,
			validate: func(e endpointState) ebb.Violations { return e.toAPI().Validate() },
		},
		toAPI:  endpointState.toAPI,
		create: func(e endpointState) (client.Call, ebb.Name) { return createIn(e.located, ebb.KindEndpoint, e.toAPI()) },
	}
	r.plan = func(ctx context.Context, _ resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
		if plan, ok := r.decode(ctx, resp.Plan.Raw, &resp.Diagnostics); ok && plan.ID != "" {
			e := plan.toAPI()
			e.Name = ebb.Name(plan.ID)
			r.forecast.endpoints.set(e.Name, e)
		}
	}
	r.fromAPI = func(e ebb.Endpoint) endpointState {
		return endpointState{
			located: locate(e.Name), described: described(e.Metadata), Dedicated: new(!e.Shared),
			InferenceTimeout: fromDuration(e.InferenceTimeout), MaxRequestBytes: e.MaxRequestBytes, URL: r.client.EndpointURL(e.Name),
		}
	}
	return r
}

func endpointSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A stable URL for predictions. Its first deployed model takes all of its traffic; `ebb_traffic_split` divides it.",
		Attributes: merge(locatedAttributes(ebb.KindEndpoint), describedAttributes(), attributes{
			"name": namePart(ebb.KindEndpoint, false, "A name of "+ebb.KindEndpoint.IDRule()+". Generated if left out."),
			"dedicated": optOut("Defaults to true. False gives the limits of Vertex AI's shared endpoints: " +
				"1.5 MiB each way, 60 s, 30,000 requests a minute, no streaming and no scale to zero."),
			"inference_timeout": optionalPeriod("How long one request may take. Defaults to `10m`; at most `1h`."),
			"max_request_bytes": optionalCount("The largest request body. Defaults to 10 MiB; at most 256 MiB."),
			"url":               constant("Where predictions go: POST to it followed by `:predict` or `:rawPredict`."),
		}),
	}
}

func (e endpointState) toAPI() ebb.Endpoint {
	return ebb.Endpoint{
		Metadata: ebb.Metadata(e.described), Shared: isFalse(e.Dedicated),
		InferenceTimeout: toDuration(e.InferenceTimeout), MaxRequestBytes: e.MaxRequestBytes,
	}
}
