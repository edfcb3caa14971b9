package ebb

import (
	"fmt"
	"strings"
)

// Where resources live unless the caller says otherwise.
const (
	DefaultProject  = "default"
	DefaultLocation = "local"
)

// Name is a resource's full name, such as "projects/p/locations/l/endpoints/chat".
// A model version or a spec revision adds "@" and its ID.
type Name string

// Location returns the name that holds a project's resources in one location.
func Location(project, location string) Name {
	return KindLocation.Name(KindProject.Name("", project), location)
}

// ID returns the last segment of the name, without any version.
func (n Name) ID() string {
	base := string(n.Base())
	return base[strings.LastIndexByte(base, '/')+1:]
}

// Parent returns the name of the resource that holds this one, or "" at the top.
func (n Name) Parent() Name {
	parts := strings.Split(string(n), "/")
	return Name(strings.Join(parts[:max(len(parts)-2, 0)], "/"))
}

// InProject reports whether the name is a project's, or lies in one.
func (n Name) InProject() bool { return strings.HasPrefix(string(n), KindProject.Collection+"/") }

// Project returns the ID of the project that the name lies in.
func (n Name) Project() string { return n.segment(1) }

// Location returns the ID of the location that the name lies in.
func (n Name) Location() string { return n.segment(3) }

func (n Name) segment(i int) string {
	if parts := strings.Split(string(n), "/"); i < len(parts) {
		return parts[i]
	}
	return ""
}

// At returns the name of one version of the resource.
func (n Name) At(version string) Name { return n + "@" + Name(version) }

// Base returns the name without its version.
func (n Name) Base() Name {
	base, _, _ := strings.Cut(string(n), "@")
	return Name(base)
}

// Version returns what follows the "@", or "".
func (n Name) Version() string {
	_, version, _ := strings.Cut(string(n), "@")
	return version
}

// Kind is a type of resource: where its names sit, and which IDs it accepts.
type Kind struct {
	Noun       string
	Collection string
	Parent     *Kind // nil at the top
	ids        idRule
}

type idRule struct {
	pattern pattern
	prose   string
}

var (
	plainID = idRule{
		newPattern(`^[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?$`),
		"up to 63 lowercase letters, digits, hyphens and underscores, with a letter or digit at each end",
	}
	endpointID = idRule{
		newPattern(`^([a-z]([a-z0-9-]{0,61}[a-z0-9])?|[1-9][0-9]{0,8})$`),
		"up to 63 lowercase letters, digits and hyphens, starting with a letter and not ending with a hyphen; " +
			"or a number of up to 9 digits",
	}
	modelID = idRule{
		newPattern(`^[a-z_][a-z0-9_-]{0,62}$`),
		"up to 63 lowercase letters, digits, hyphens and underscores, not starting with a digit or hyphen",
	}
	numericID = idRule{newPattern(`^[0-9]{1,19}$`), "a number of up to 19 digits"}
)

// The kinds of resource.
var (
	KindPool       = &Kind{"pool", "pools", nil, plainID}
	KindProject    = &Kind{"project", "projects", nil, plainID}
	KindLocation   = &Kind{"location", "locations", KindProject, plainID}
	KindModel      = &Kind{"model", "models", KindLocation, modelID}
	KindEndpoint   = &Kind{"endpoint", "endpoints", KindLocation, endpointID}
	KindSpec       = &Kind{"autoscaling spec", "autoscalingSpecs", KindLocation, plainID}
	KindOperation  = &Kind{"operation", "operations", KindLocation, numericID}
	KindBatchJob   = &Kind{"batch prediction job", "batchPredictionJobs", KindLocation, numericID}
	KindDeployment = &Kind{"deployed model", "deployedModels", KindEndpoint, numericID}
)

// Name returns the name of the resource with this ID under parent.
func (k *Kind) Name(parent Name, id string) Name {
	return Name(strings.TrimPrefix(string(parent)+"/"+k.Collection+"/"+id, "/"))
}

// In returns the name of the kind's collection under parent, such as "projects/p/secrets".
func (k *Kind) In(parent Name) Name { return Name(strings.TrimSuffix(string(k.Name(parent, "")), "/")) }

// Pattern returns the form of the kind's names, such as "projects/{project}".
func (k *Kind) Pattern() string {
	var parent Name
	if k.Parent != nil {
		parent = Name(k.Parent.Pattern())
	}
	return string(k.Name(parent, "{"+k.Placeholder()+"}"))
}

// Placeholder returns the word that stands for the ID in Pattern.
func (k *Kind) Placeholder() string { return strings.ReplaceAll(k.Noun, " ", "_") }

// IDRule describes the IDs that CheckID accepts.
func (k *Kind) IDRule() string { return k.ids.prose }

// CheckID reports whether id can identify a resource of this kind.
func (k *Kind) CheckID(id string) error {
	if !k.ids.pattern.MatchString(id) {
		return fmt.Errorf("%.80q is not a valid %s name: use %s", id, k.Noun, k.ids.prose)
	}
	return nil
}

// Check reports whether n is a full name of this kind, with no version.
func (k *Kind) Check(n Name) error {
	rest := n
	for kind := k; kind != nil; kind = kind.Parent {
		if kind.Name(rest.Parent(), rest.ID()) != rest || (kind.Parent == nil) != (rest.Parent() == "") {
			return fmt.Errorf("%.200q is not a full %s name, which has the form %s", n, k.Noun, k.Pattern())
		}
		if err := kind.CheckID(rest.ID()); err != nil {
			return err
		}
		rest = rest.Parent()
	}
	return nil
}

func within(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && (rest == "" || rest[0] == '/')
}
