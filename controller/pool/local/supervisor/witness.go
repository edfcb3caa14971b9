package supervisor

import (
	"net"
	"os"
	"path/filepath"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/witness"
)

const witnessFile = "witness" // a symbolic link to its address

// bearWitness says the replica's ID for as long as this process lives. The pool keeps the replica's port for longer.
func (f Folder) bearWitness() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go witness.Serve(listener, filepath.Base(string(f)))
	return os.Symlink(listener.Addr().String(), f.Path(witnessFile))
}

// Witness returns the address of the replica's witness, once its job has started.
func (f Folder) Witness() string {
	address, _ := os.Readlink(f.Path(witnessFile)) // it is missing only before that
	return address
}
