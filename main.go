// Command terraform-provider-ebb is Ebb's Terraform provider.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"runtime/debug"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/ebb-serving/terraform-provider-ebb/provider"
)

// version is set at build time.
var version = "dev"

func main() {
	attach := flag.Bool("debug", false, "run so that a debugger can attach")
	flag.Parse()
	// Terraform's libraries write a trace of every attribute unless told not to, and the CLI parses it only to drop it.
	if os.Getenv("TF_LOG")+os.Getenv("TF_LOG_PROVIDER")+os.Getenv("TF_LOG_SDK") == "" {
		if err := os.Setenv("TF_LOG_SDK", "off"); err != nil {
			log.Fatal(err)
		}
	}
	debug.SetGCPercent(400) // the framework makes much garbage and keeps little, so collecting took a third of the time
	options := providerserver.ServeOpts{Address: "registry.terraform.io/ebb-serving/ebb", Debug: *attach}
	if err := providerserver.Serve(context.Background(), provider.New(version), options); err != nil {
		log.Fatal(err)
	}
}
