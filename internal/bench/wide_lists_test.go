package bench

import (
	"fmt"
	"net/http"
	"net/url"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const teams = 10

// tryLists reads each list to its end, in pages of the default size.
func tryLists(t trial) {
	s, n := t.serve(), 200*t.scale
	s.once("Create 200 endpoints", viaREST, func() { // each leaves an operation
		for i := range n {
			body := fmt.Sprintf(`{"displayName": "Chat %d", "labels": {"team": "t%d"}}`, i*7919%n, i%teams)
			s.call(http.MethodPost, fmt.Sprint(restHere, "/endpoints?endpointId=e", i), body)
		}
	})
	s.once("Create 200 models, and 200 versions of one", viaAPI, func() {
		for i := range n {
			s.c.Model(fmt.Sprint("m", i))
		}
		for i := range n - 1 {
			m := ebb.Model{Runtime: ebb.Runtime{Container: ebb.Container{Command: []string{"serve", fmt.Sprint("--checkpoint=", i)}}}}
			rigtest.Must(client.Do[ebb.Model](t.Context(), s.c.Client, client.Update(rigtest.Here+"/models/m0", m)))(t)
		}
	})

	overHTTP := func(job, via, path string, query url.Values, want int) {
		s.repeated(job, via, func() { t.expect("items of "+path, s.count(path, query), want) })
	}
	ctx, conn := s.dial()
	overGRPC := func(job string, read func(token string) (items int, next string)) {
		s.repeated(job, viaGRPC, func() {
			found, token := read("")
			for more := 0; token != ""; found += more {
				more, token = read(token)
			}
			t.expect("items", found, n)
		})
	}

	job := "List 200 endpoints"
	overHTTP(job, viaAPI, apiHere+"/endpoints", nil, n)
	overHTTP(job, viaREST, restHere+"/endpoints", nil, n)
	overGRPC(job, func(token string) (int, string) {
		page := rigtest.Must(pb.NewEndpointServiceClient(conn).ListEndpoints(ctx, &pb.ListEndpointsRequest{Parent: here, PageToken: token}))(t)
		return len(page.Endpoints), page.NextPageToken
	})
	s.readData(job, "endpoints", n)
	overHTTP(job+", filtered by label", viaREST, restHere+"/endpoints", url.Values{"filter": {"labels.team=t3"}}, n/teams)
	overHTTP(job+", filtered to one", viaREST, restHere+"/endpoints", url.Values{"filter": {`display_name="Chat 7"`}, "pageSize": {"1"}}, 1)
	overHTTP(job+", sorted", viaREST, restHere+"/endpoints", url.Values{"orderBy": {"create_time desc"}}, n)

	job = "List 200 models"
	overHTTP(job, viaAPI, apiHere+"/models", nil, n)
	overHTTP(job, viaREST, restHere+"/models", nil, n)
	overGRPC(job, func(token string) (int, string) {
		page := rigtest.Must(pb.NewModelServiceClient(conn).ListModels(ctx, &pb.ListModelsRequest{Parent: here, PageToken: token}))(t)
		return len(page.Models), page.NextPageToken
	})
	s.readData(job, "models", n)

	job = "List 200 versions"
	overHTTP(job, viaAPI, apiHere+"/models/m0/versions", nil, n)
	overHTTP(job, viaREST, restHere+"/models/m0:listVersions", nil, n)

	job = "List 200 operations"
	overHTTP(job, viaAPI, apiHere+"/operations", nil, n)
	overHTTP(job, viaREST, restHere+"/operations", nil, n)
	overGRPC(job, func(token string) (int, string) {
		page := rigtest.Must(longrunningpb.NewOperationsClient(conn).ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: here, PageToken: token}))(t)
		return len(page.Operations), page.NextPageToken
	})

	overHTTP("List 600 audit entries", viaAPI, "/ebb/v1/projects/default/audit", nil, 3*n-1)
}
