package store

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The tables of who may do what.
var (
	// Tokens has a key's token under the key's name, and below that, or below a trust rule's name, the short-lived
	// ones that were made with it. Write it with PutToken and RevokeTokens.
	Tokens     = Table[Token]{"tokens", "token"}
	APIKeys    = Table[ebb.APIKey]{"api_keys", "API key"}
	TrustRules = Table[ebb.TrustRule]{"trust_rules", "trust rule"}
	// Audit has each entry under AuditPrefix of the installation, and again under that of its project, the newest first.
	Audit = Table[ebb.AuditEntry]{"audit", "audit entry"}
)

// Token is a bearer token's hash. The token itself is never stored.
type Token struct {
	Name   ebb.Name   `json:"name,omitempty"`
	SHA256 []byte     `json:"sha256"`
	Caller ebb.Caller `json:"caller,omitzero"`
}

const accessStamp ebb.Name = "access"

// AccessStamp returns a word that changes whenever a token or a trust rule does, so that they need not all be reread.
func (tx *Tx) AccessStamp() (string, error) {
	stamp, _, err := installation.Find(tx, accessStamp)
	return stamp, err
}

// PutToken adds or replaces a token.
func (tx *Tx) PutToken(t Token) error {
	return cmp.Or(Tokens.Put(tx, t.Name, t), installation.Put(tx, accessStamp, rand.Text()))
}

// RevokeTokens deletes the token of this name, if any, and all that were made with it or with the rule of this name.
func (tx *Tx) RevokeTokens(source ebb.Name) error {
	return cmp.Or(Tokens.Delete(tx, source), Tokens.DeleteAll(tx, source+"/"), installation.Put(tx, accessStamp, rand.Text()))
}

// AuditPrefix returns where the entries about a project are, or all entries if that is empty.
func AuditPrefix(project ebb.Name) ebb.Name { return cmp.Or(project, "all") + "/" }

// auditKey sorts later times first.
func auditKey(t time.Time) string { return fmt.Sprintf("%019d", math.MaxInt64-t.UnixNano()) }

// AddAudit records an entry about a project, or about none.
func (tx *Tx) AddAudit(entry ebb.AuditEntry) error {
	key := ebb.Name(auditKey(entry.Time) + rand.Text()[:8])
	if entry.Project != "" {
		if err := Audit.Put(tx, AuditPrefix(ebb.KindProject.Name("", entry.Project))+key, entry); err != nil {
			return err
		}
	}
	return Audit.Put(tx, AuditPrefix("")+key, entry)
}

// AuditDirect records what a command does to the database now, past any controller, and so with no token.
func (tx *Tx) AuditDirect(entry ebb.AuditEntry) error {
	entry.Time, entry.Caller = time.Now().UTC(), "someone with the database"
	return tx.AddAudit(entry)
}

// PruneAudit deletes some thousands of the entries from before a time.
func (tx *Tx) PruneAudit(before time.Time) error {
	old, err := Audit.Page(tx, AuditPrefix(""), auditKey(before), 10_000)
	for _, entry := range old.Items {
		key := ebb.Name(auditKey(entry.Time))
		err = cmp.Or(err, Audit.DeleteAll(tx, AuditPrefix("")+key), Audit.DeleteAll(tx, AuditPrefix(ebb.KindProject.Name("", entry.Project))+key))
	}
	return err
}
