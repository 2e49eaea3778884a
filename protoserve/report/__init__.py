"""Pictures and pages. Every picture is written once, in `static/protoserve.js`."""
