//! Every integration test, in one binary so that linking stays short. They run the real program
//! against real private servers.

mod alerts;
mod bad_input;
mod chinese;
mod console;
mod crashes;
mod databases;
mod demo;
mod drill;
mod failures;
mod false_evidence;
mod formats;
mod guards;
mod input_files;
mod layers;
mod layouts;
mod limits;
mod native;
mod order_lists;
mod packaging;
mod preloads;
mod privileges;
mod properties;
mod queues;
mod rabbitmq;
mod random_shops;
mod reports;
mod scans;
mod scenarios;
mod screens;
mod sql_timeouts;
mod support;
mod tls;
mod topologies;
mod under_load;
mod watch;
