// Bench measures the built relay binary beside Redis, beanstalkd, nginx, HAProxy,
// Caddy and pgbench, and prints Markdown.
//
//	make bench                                 everything, in about 40 minutes
//	make bench ARGS="ack proxy"                some parts; -h lists them
//	make bench ARGS=-smoke                     check that it all runs
//	make bench ARGS="-profile bin/pprof ack"   profile relay in each round
//
// Subjects take turns in short rounds, because disks and shared machines drift.
// One load generator drives them all and checks every reply. It and the mock
// upstream are one epoll loop each, which leaves the most CPU to the subject.
package main
