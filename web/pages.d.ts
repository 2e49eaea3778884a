// What the report's scripts share. Each adds its own names.
declare const protoserveReport: any;
