-- +goose Up
CREATE TABLE gateways (name TEXT PRIMARY KEY, body TEXT NOT NULL);
