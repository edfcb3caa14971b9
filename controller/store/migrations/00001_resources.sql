-- Each resource is a JSON document under its full name. Names nest, so listing a parent's children is a range scan.

-- +goose Up
CREATE TABLE models (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE model_versions (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE version_counters (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE endpoints (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE autoscaling_specs (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE spec_revisions (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE deployments (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE replicas (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE decisions (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE operations (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE receipts (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE tokens (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE pools (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE projects (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE quotas (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE usage_days (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE batch_jobs (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE batch_runs (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE batch_surveys (name TEXT PRIMARY KEY, body TEXT NOT NULL);
