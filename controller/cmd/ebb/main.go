// Command ebb is Ebb's controller and command line.
package main

import (
	"os"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli"
)

// version is set at build time.
var version = "dev"

func main() { os.Exit(cli.Execute(cli.New(version))) }
