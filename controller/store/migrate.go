package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) migrator() (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(s.goose, s.writer, files)
}

func (s *Store) migrate(ctx context.Context) error {
	migrator, err := s.migrator()
	if err != nil {
		return err
	}
	current, latest, err := migrator.GetVersions(ctx)
	if err != nil {
		return s.explain(err)
	}
	if err := checkVersion(current); err != nil || current == latest {
		return err
	}
	if current > 0 {
		err := s.Read(ctx, func(tx *Tx) error {
			_, err := tx.keepBackup(ctx, s.backups, fmt.Sprint("before-version-", latest))
			return err
		})
		if err != nil {
			return fmt.Errorf("back up before migrating: %w", err)
		}
	}
	_, err = migrator.Up(ctx)
	return s.explain(err)
}

// checkVersion refuses a database or a backup from a later release.
func checkVersion(version int64) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	latest, err := goose.NumericComponent(files[len(files)-1].Name())
	if err == nil && version > latest {
		err = fmt.Errorf("its format is version %d, and this ebb knows only up to %d; use the newer ebb that wrote it", version, latest)
	}
	return err
}
