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

func (s *Store) migrate(ctx context.Context, _ string) error {
	migrator, err := s.migrator()
	if err != nil {
		return err
	}
	current, latest, err := migrator.GetVersions(ctx)
	if err != nil {
		return s.explain(err)
	}
	if current > latest {
		return fmt.Errorf("its format is version %d, and this ebb knows only up to %d; use the newer ebb that wrote it", current, latest)
	}
	_, err = migrator.Up(ctx)
	return s.explain(err)
}
