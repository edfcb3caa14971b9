// Package supervise runs `ebb supervise FOLDER`, and exits, while the program's packages are still being initialised.
//
// Go initialises a package soon after those that it imports. A supervisor thus never pays for the Vertex AI, Kubernetes
// and cloud packages, which would add to every wake and stay in memory beside every replica.
package supervise

import (
	"fmt"
	"os"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/supervisor"
)

func init() {
	if len(os.Args) != 3 || os.Args[1] != supervisor.Command {
		return
	}
	if err := supervisor.Main(supervisor.Folder(os.Args[2])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
