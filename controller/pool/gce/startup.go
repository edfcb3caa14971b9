package gce

import (
	_ "embed" // for the script
	"slices"
	"strings"
	"text/template"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/hosts"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

//go:embed startup.sh.tmpl
var startupSource string

// Every value goes into the script through quote.
var startupScript = template.Must(template.New("startup").Funcs(template.FuncMap{"quote": quote}).Parse(startupSource))

// quote makes any text one word to the shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// boot is what a VM needs to join.
type boot struct {
	Download hosts.Download
	Join     ebb.JoinToken
	Machine  ebb.Machine
	Prelude  string // the instance template's own startup script
}

func (b boot) script() string {
	var script strings.Builder
	_ = startupScript.Execute(&script, b) // it names only these fields, and a Builder takes any write
	return script.String()
}

// scriptOutput picks the startup script's lines out of a serial console. With none, the boot's own say more.
func scriptOutput(console string) []string {
	all := strings.FieldsFunc(redact(console), func(r rune) bool { return r == '\n' || r == '\r' })
	if own := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return !strings.Contains(line, startupScriptKey) }); len(own) > 0 {
		return own
	}
	return all
}
