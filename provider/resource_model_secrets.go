package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

type secretUsesState struct {
	Env       map[string]ebb.Name `tfsdk:"env"`
	Files     map[string]ebb.Name `tfsdk:"files"`
	ImagePull ebb.Name            `tfsdk:"image_pull"`
	Download  ebb.Name            `tfsdk:"download"`
}

func secretUsesAttribute() schema.SingleNestedAttribute {
	return optionalObject("What the model needs from each `ebb_secret` in its project, by that one's `id`. A replica gets the values as it starts.", attributes{
		"env":        optionalMap(types.StringType, "Environment variables, by name. `$(NAME)` cannot refer to them."),
		"files":      optionalMap(types.StringType, "Read-only files, by their name in the folder `$("+ebb.SecretsDirVariable+")`."),
		"image_pull": optionalString("The login for the registry of `image`, as `USER:PASSWORD`."),
		"download": optionalString("The key for `artifact_uri`: a Hugging Face token, a Google service account's JSON key, " +
			"or for S3 `ACCESS_KEY_ID:SECRET_ACCESS_KEY`."),
	})
}
