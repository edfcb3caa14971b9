package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// connection is how a command finds the controller.
type connection struct {
	dir controller.DataDir
}

func addConnectionFlags(cmd *cobra.Command) *connection {
	c := new(connection)
	cmd.PersistentFlags().StringVar((*string)(&c.dir), "data-dir", inHome(".ebb"),
		"the data folder of a controller on this machine, which is used unless "+client.TokenVariable+" is set")
	return c
}

// unset reports whether the environment says nothing of a controller.
func (c *connection) unset() bool {
	return os.Getenv(client.AddressVariable)+os.Getenv(client.TokenVariable) == ""
}

// client never mixes the two sources, so the folder's token goes only to the folder's controller.
func (c *connection) client() (*client.Client, error) {
	if !c.unset() {
		api, err := client.FromEnvironment(cmp.Or(os.Getenv(client.AddressVariable), client.DefaultAddress))
		if errors.Is(err, client.ErrNoToken) {
			err = ebb.Errorf(ebb.Unauthenticated, "%s is set, so %s must be too", client.AddressVariable, client.TokenVariable)
		}
		return api, err
	}
	secret, err := textfile.Read(c.dir.TokenFile())
	if err != nil {
		return nil, ebb.Errorf(ebb.Unauthenticated,
			"start `ebb serve`, give the --data-dir of one that runs, or set %s and %s: %v", client.AddressVariable, client.TokenVariable, err)
	}
	url, err := textfile.Read(c.dir.AddressFile())
	if err != nil {
		return nil, ebb.Errorf(ebb.Unavailable,
			"no controller is running on %s. Start `ebb serve`, or set %s and %s", c.dir, client.AddressVariable, client.TokenVariable)
	}
	return client.New(string(url), string(secret))
}
