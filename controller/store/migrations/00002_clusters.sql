-- +goose Up
CREATE TABLE gateways (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE machines (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE tallies (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE api_keys (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE trust_rules (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE audit (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE installation (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE pool_records (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE restores (name TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The one table that holds no documents, and that a backup leaves out. expires is in milliseconds since 1970.
CREATE TABLE lease (epoch BIGINT PRIMARY KEY, holder TEXT NOT NULL, url TEXT NOT NULL, expires BIGINT NOT NULL);
INSERT INTO lease VALUES (0, '', '', 0);

CREATE TABLE secrets (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE private_repositories (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE sealed_secrets (name TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE recording_pages (name TEXT PRIMARY KEY, body TEXT NOT NULL);
