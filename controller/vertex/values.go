package vertex

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func parseName(kind *ebb.Kind, field, name string) (ebb.Name, error) {
	if err := kind.Check(ebb.Name(name)); err != nil {
		return "", ebb.Invalid(field, "%v", err)
	}
	return ebb.Name(name), nil
}

// parseModel takes a model's name, with or without "@" and a version's ID or alias.
func parseModel(field, name string) (ebb.Name, error) {
	base, version, versioned := strings.Cut(name, "@")
	if versioned && (version == "" || !ebb.IsPrintable(version)) {
		return "", ebb.Invalid(field, "%.140q is not a version's ID or alias", version)
	}
	_, err := parseName(ebb.KindModel, field, base)
	return ebb.Name(name), err
}

func required(field, value string) error {
	if value == "" {
		return ebb.Invalid(field, "is required")
	}
	return nil
}

func toDuration(d *durationpb.Duration) ebb.Duration { return ebb.Duration(d.AsDuration()) }

func fromDuration(d ebb.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d.Std())
}

func fromTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// mapPage converts the items of a page that was just read.
func mapPage[T, M any](page ebb.Page[T], convert func(T) M) ebb.Page[M] {
	return ebb.Page[M]{Items: mapAll(page.Items, convert), NextPageToken: page.NextPageToken}
}

func mapAll[T, M any](items []T, convert func(T) M) (converted []M) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
