//! Tests of the built binary, as a user runs it. They need no cluster.
#![allow(clippy::unwrap_used, clippy::panic, reason = "the helpers of a test fail by panicking too")]

mod action;
mod baseline;
mod catalogue;
mod clouds;
mod commands;
mod connecting;
mod costly;
mod custom_resources;
mod custom_rules;
mod doctor;
mod explain;
mod files;
mod formats;
mod groups;
mod incidents;
mod known_kinds;
mod live;
mod monitor;
mod plan;
mod pools;
mod project;
mod render;
mod reports;
mod repository;
mod reviews;
mod secrecy;
mod support;
mod teams;
mod webhook;
mod what_if;
