// Package releasetest installs Ebb as a new user does, from a clone and from the release files, and serves a model.
// It sees only what is committed. Its tests need the build tag "release"; `make test-release` runs them.
package releasetest
