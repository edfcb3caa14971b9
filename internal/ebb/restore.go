package ebb

import "time"

// Restore describes the latest restore of a backup. All of it is zero if there has been none.
type Restore struct {
	BackupTime  time.Time `json:"backup_time,omitzero"`
	RestoreTime time.Time `json:"restore_time,omitzero"`
	ConfirmTime time.Time `json:"confirm_time,omitzero"`
	// Strays have been seen since the restore, and are left alone until it is confirmed.
	Strays []Stray `json:"strays,omitempty"`
}

// Pending reports whether an admin has yet to confirm it.
func (r Restore) Pending() bool { return !r.RestoreTime.IsZero() && r.ConfirmTime.IsZero() }

// Stray is something of this installation's that runs with no record.
type Stray struct {
	Kind  StrayKind `json:"kind" enum:"host,replica,vm"`
	ID    string    `json:"id"`
	Where string    `json:"where,omitempty"` // a host's address, a replica's host, or a VM's project and zone
}

// StrayKind says what a Stray is.
type StrayKind string

// The kinds of Stray.
const (
	StrayHost    StrayKind = "host"
	StrayReplica StrayKind = "replica"
	StrayVM      StrayKind = "vm"
)
