// Command ebb is Ebb's controller and command line.
package main

import (
	"os"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli"
	_ "github.com/ebb-serving/terraform-provider-ebb/controller/cmd/ebb/supervise" // runs in place of main for a replica
)

// version is set at build time.
var version = "dev"

func main() { os.Exit(cli.Execute(cli.New(version))) }
