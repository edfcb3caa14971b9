package vertex

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// hundredEndpoints are named parent-00 to parent-99. It counts those that are read.
func hundredEndpoints(parent string, read *int) source[*pb.Endpoint] {
	return func(p service.Paging) (page ebb.Page[*pb.Endpoint], _ error) {
		i, _ := strconv.Atoi(p.Token)
		for ; i < 100 && len(page.Items) < p.Limit(); i++ {
			page.Items = append(page.Items, &pb.Endpoint{DisplayName: fmt.Sprintf("%s-%02d", parent, i)})
		}
		if *read += len(page.Items); i < 100 {
			page.NextPageToken = strconv.Itoa(i)
		}
		return page, nil
	}
}

func TestPagingThroughASortedListReadsItOnce(t *testing.T) {
	var names []string
	read, request := 0, &pb.ListEndpointsRequest{Parent: "a", PageSize: 10}
	for range 10 {
		page, next, err := list(request, "display_name desc", hundredEndpoints("a", &read))
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range page {
			names = append(names, e.DisplayName)
		}
		request.PageToken = next
	}
	if slices.Reverse(names); !slices.IsSorted(names) || len(slices.Compact(names)) != 100 || request.PageToken != "" || read > 110 {
		t.Errorf("read %d to list %v, and the last token is %q", read, names, request.PageToken)
	}
}

func TestTokenOfASortedListCanBeRepeatedAndGivesNobodyElseItsItems(t *testing.T) {
	page := func(parent, token string, read source[*pb.Endpoint]) (first, next string, _ error) {
		items, next, err := list(&pb.ListEndpointsRequest{Parent: parent, PageSize: 10, PageToken: token}, "display_name desc", read)
		if len(items) > 0 {
			first = items[0].DisplayName
		}
		return first, next, err
	}
	_, token, _ := page("a", "", hundredEndpoints("a", new(0)))
	for _, parent := range []string{"b", "a", "a"} {
		if first, _, err := page(parent, token, hundredEndpoints(parent, new(0))); err != nil || first != parent+"-89" {
			t.Errorf("the second page of %s starts with %q: %v", parent, first, err)
		}
	}

	_, token, _ = page("a", "", hundredEndpoints("a", new(0)))
	denied := errors.New("denied")
	first, _, err := page("a", token, func(service.Paging) (page ebb.Page[*pb.Endpoint], _ error) { return page, denied })
	if first != "" || !errors.Is(err, denied) {
		t.Errorf("a caller who may not read got %q and %v", first, err)
	}
}
